"""What a profiler observes of a server's answers."""

from arbor_schemas.model import Model


class Stratum(Model):
    """Positions of one kind. They are judged apart, so that the others cannot dilute their damage."""

    kl: tuple[float, ...] = ()
    compared: int = 0
    differed: int = 0


class Probe(Model):
    """An accuracy check: next-token predictions against the original's, at positions where both saw the same text.

    The first four fields are of short prompts.
    """

    prefill_kl: tuple[float, ...] = ()  # KL divergence at each position; empty if the server has no logprobs
    decode_kl: tuple[float, ...] = ()
    compared: int = 0  # positions
    differed: int = 0  # positions where the most likely token was different
    long: Stratum | None = None  # at the workload's longest context, unless the short prompts come near it
    context: int = 0  # tokens in the longest request, with its output; 0 if unknown
    batch: int = 0  # requests in flight; 0 in the logs of releases that did not record it


class TaskScore(Model):
    """The user's own test of accuracy."""

    score: float  # more is better
    answers: str = ""  # for questions, 1 for each that was right and 0 for each that was not
