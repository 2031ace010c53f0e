"""What a profiler observes of a server's answers."""

from arbor_schemas.model import Model


class Probe(Model):
    """An accuracy check: next-token predictions against the original's, at positions where both saw the same text."""

    prefill_kl: tuple[float, ...] = ()  # KL divergence at each position; empty if the server has no logprobs
    decode_kl: tuple[float, ...] = ()
    compared: int = 0  # positions
    differed: int = 0  # positions where the most likely token was different
    context: int = 0  # tokens in the longest prompt that was probed
    batch: int = 0  # requests in flight


class TaskScore(Model):
    """The user's own test of accuracy."""

    score: float  # more is better
    answers: str = ""  # for questions, 1 for each that was right and 0 for each that was not
