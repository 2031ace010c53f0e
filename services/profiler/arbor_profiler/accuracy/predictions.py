"""A server's next-token predictions, and how far they lie from the original's."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

from arbor_profiler.load import answers
from arbor_profiler.load.client import Client, Json, without_surrogates
from arbor_schemas.model import Model
from arbor_schemas.probes import Probe

_MIN_PROBABILITY = 1e-9
_ROUNDING_ERROR = 1e-4  # in the probabilities that a server lists; a smaller tail cannot be measured
_APPROXIMATE_TOKEN = re.compile(r"\s*(?:\w{1,8}|\S)|\s+")

TopLogprobs = list[tuple[str, object]]  # tokens, and their logprobs as the server wrote them


class Position(Model):
    token: str  # the one chosen
    top: dict[str, float]  # the probabilities of the likeliest tokens


class Continuation(Model):
    prompt: str
    asked: int  # tokens
    prompt_tokens: int = 0  # if the server counted them
    text: str = ""
    positions: tuple[Position, ...] = ()  # empty without logprobs

    def extended(self, choice: Json) -> "Continuation":
        """With one more chunk of the server's answer."""
        text = self.text + answers.string(choice.get("text"), "text")
        positions = self.positions + _positions(answers.mapping(choice.get("logprobs"), "logprobs"))
        return self.model_copy(update={"text": text, "positions": positions})

    def approximate_positions(self) -> list[Position]:
        """For a server without logprobs: the text, cut into pieces about the size of tokens."""
        pieces = [self.text] if self.asked == 1 else _APPROXIMATE_TOKEN.findall(self.text)
        return [Position(token=piece, top={}) for piece in pieces]


Chain = tuple[Continuation, ...]  # prompts with one start, sent in order so that a prefix cache saves the server work


async def ask(client: Client, question: Continuation, logprobs: int) -> Continuation:
    """This server's answer to the same prompt."""
    answer = Continuation(prompt=question.prompt, asked=question.asked)

    def receive(event: Json) -> None:
        nonlocal answer
        for choice in answers.choices(event):
            answer = answer.extended(choice)
        if counts := answers.token_counts(event):
            answer = answer.model_copy(update={"prompt_tokens": counts.prompt})

    body = {"prompt": question.prompt, "max_tokens": question.asked}
    if logprobs:
        body["logprobs"] = logprobs
    await client.post("/v1/completions", body, receive)
    return answer


def _positions(logprobs: Json) -> tuple[Position, ...]:
    rows = _chat_rows(logprobs) if "content" in logprobs else _completion_rows(logprobs)
    return tuple(Position(token=token, top=_probabilities(top)) for token, top in rows if top)


def _chat_rows(logprobs: Json) -> Iterator[tuple[str, TopLogprobs]]:
    """llama.cpp uses this layout for completions too."""
    for entry in answers.objects(logprobs["content"], "logprobs.content"):
        top = answers.objects(entry.get("top_logprobs"), "top_logprobs")
        yield _token_key(entry), [(_token_key(other), other["logprob"]) for other in top]


def _completion_rows(logprobs: Json) -> Iterator[tuple[str, TopLogprobs]]:
    tokens = answers.items(logprobs.get("tokens"), "logprobs.tokens")
    tops = answers.items(logprobs.get("top_logprobs"), "top_logprobs")
    for token, top in zip(tokens, tops, strict=False):
        listed = answers.mapping(top, "an item of top_logprobs").items()
        yield answers.string(token, "a token"), [(without_surrogates(other), logprob) for other, logprob in listed]


def _token_key(entry: Json) -> str:
    """Prefers the id or the bytes, since tokens that are parts of a character all have the same text."""
    return without_surrogates(str(entry.get("id", entry.get("bytes") or entry["token"])))


def _probabilities(listed: TopLogprobs) -> dict[str, float]:
    logprobs = [(token, answers.logprob(value)) for token, value in listed]
    if all(logprob == -math.inf for _, logprob in logprobs):
        raise answers.Malformed("the likeliest token's logprob", listed[0][1], "a finite number")
    top: dict[str, float] = defaultdict(float)
    for token, logprob in logprobs:
        top[token] = min(1, top[token] + math.exp(min(logprob, 0)))
    return top


def kl_divergence(original: Mapping[str, float], candidate: Mapping[str, float]) -> float:
    """The Kullback-Leibler divergence over the original's top tokens, with one more class for all the rest.

    Tokens that the candidate does not list get the most favourable estimate: the original's proportions, but none
    above the candidate's least likely listed token. So a token that slips just off the list costs almost nothing,
    and a likely one that vanishes costs much.
    """
    shared = {token: candidate[token] for token in original if token in candidate}
    missing = {token: p for token, p in original.items() if token not in candidate}
    original_tail = max(1 - sum(original.values()), _ROUNDING_ERROR)
    candidate_rest = max(1 - sum(shared.values()), _ROUNDING_ERROR)
    scale = candidate_rest / (original_tail + sum(missing.values()))
    ceiling = min(candidate.values(), default=0)
    estimates = {token: min(p * scale, ceiling) for token, p in missing.items()}
    pairs = [(original[token], q) for token, q in (shared | estimates).items()]
    pairs.append((original_tail, candidate_rest - sum(estimates.values())))
    return max(0, sum(p * math.log(p / max(q, _MIN_PROBABILITY)) for p, q in pairs if p > 0))


def compare(originals: Sequence[Continuation], candidates: Sequence[Continuation]) -> Probe:
    """Each pair counts up to its first differing token: after that they continue different texts."""
    prefill_kl: list[float] = []
    decode_kl: list[float] = []
    compared = differed = 0
    for original, candidate in zip(originals, candidates, strict=True):
        has_logprobs = bool(original.positions and candidate.positions)
        if has_logprobs:
            pairs = zip_longest(original.positions, candidate.positions)
        else:
            pairs = zip_longest(original.approximate_positions(), candidate.approximate_positions())
        for index, (old, new) in enumerate(pairs):
            compared += 1
            if old is None or new is None:
                differed += 1
                break
            if has_logprobs:
                divergences = prefill_kl if index == 0 else decode_kl
                divergences.append(round(kl_divergence(old.top, new.top), 6))
            if old.token != new.token:
                differed += 1
                break
    return Probe(prefill_kl=tuple(prefill_kl), decode_kl=tuple(decode_kl), compared=compared, differed=differed)
