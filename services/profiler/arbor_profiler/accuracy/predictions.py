"""A server's next-token predictions, and how far they lie from the original's."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

from arbor_profiler.load import answers
from arbor_profiler.load.client import Json, encodable
from arbor_schemas.measurements import Probe
from arbor_schemas.model import Model

_TINY = 1e-9
_ROUNDING = 1e-4  # of the probabilities that a server lists: a tail under this is not known
_UNIT = re.compile(r"\s*(?:\w{1,8}|\S)|\s+")  # about a token

Listed = list[tuple[str, object]]  # tokens, and their logprobs as the server wrote them


class Position(Model):
    token: str  # the one chosen
    top: dict[str, float]  # probabilities of the likeliest


class Continuation(Model):
    prompt: str
    asked: int
    text: str = ""
    positions: tuple[Position, ...] = ()  # empty without logprobs

    def extended(self, choice: Json) -> "Continuation":
        text = self.text + answers.string(choice.get("text"), "text")
        positions = self.positions + _positions(answers.mapping(choice.get("logprobs"), "logprobs"))
        return self.model_copy(update={"text": text, "positions": positions})

    def units(self) -> list[Position]:
        pieces = [self.text] if self.asked == 1 else _UNIT.findall(self.text)
        return [Position(token=piece, top={}) for piece in pieces]


def _positions(logprobs: Json) -> tuple[Position, ...]:
    rows = _chat_rows(logprobs) if "content" in logprobs else _completion_rows(logprobs)
    return tuple(Position(token=token, top=_probabilities(top)) for token, top in rows if top)


def _chat_rows(logprobs: Json) -> Iterator[tuple[str, Listed]]:
    """llama.cpp uses this layout for completions too."""
    for entry in answers.objects(logprobs["content"], "logprobs.content"):
        top = answers.objects(entry.get("top_logprobs"), "top_logprobs")
        yield _name(entry), [(_name(other), other["logprob"]) for other in top]


def _completion_rows(logprobs: Json) -> Iterator[tuple[str, Listed]]:
    tokens = answers.items(logprobs.get("tokens"), "logprobs.tokens")
    tops = answers.items(logprobs.get("top_logprobs"), "top_logprobs")
    for token, top in zip(tokens, tops, strict=False):
        listed = answers.mapping(top, "an item of top_logprobs").items()
        yield answers.string(token, "a token"), [(encodable(other), logprob) for other, logprob in listed]


def _name(entry: Json) -> str:
    """Parts of a character all print alike, so the text comes last."""
    return encodable(str(entry.get("id", entry.get("bytes") or entry["token"])))


def _probabilities(listed: Listed) -> dict[str, float]:
    logprobs = [(token, answers.logprob(value)) for token, value in listed]
    if all(logprob == -math.inf for _, logprob in logprobs):
        raise answers.Malformed("the likeliest token's logprob", listed[0][1], "a finite number")
    top: dict[str, float] = defaultdict(float)
    for token, logprob in logprobs:
        top[token] = min(1, top[token] + math.exp(min(logprob, 0)))
    return top


def kl(original: Mapping[str, float], candidate: Mapping[str, float]) -> float:
    """Over the original's listed tokens, and one class for all the rest.

    What the candidate does not list is shared out as favourably as it can be: in the original's proportions, but
    with no token above the last that it does list. So a token that slips just off the list costs next to nothing,
    and a likely one that vanishes costs much.
    """
    shared = {token: candidate[token] for token in original if token in candidate}
    missing = {token: p for token, p in original.items() if token not in candidate}
    tail, spare = max(1 - sum(original.values()), _ROUNDING), max(1 - sum(shared.values()), _ROUNDING)
    scale, ceiling = spare / (tail + sum(missing.values())), min(candidate.values(), default=0)
    guesses = {token: min(p * scale, ceiling) for token, p in missing.items()}
    pairs = [(original[token], q) for token, q in (shared | guesses).items()]
    pairs.append((tail, spare - sum(guesses.values())))
    return max(0, sum(p * math.log(p / max(q, _TINY)) for p, q in pairs if p > 0))


def compare(originals: Sequence[Continuation], candidates: Sequence[Continuation]) -> Probe:
    """Each pair counts up to its first differing token: after that they continue different texts."""
    prefill: list[float] = []
    decode: list[float] = []
    compared = differed = 0
    for original, candidate in zip(originals, candidates, strict=True):
        listed = original.positions and candidate.positions
        sides = (original.positions, candidate.positions) if listed else (original.units(), candidate.units())
        for index, (old, new) in enumerate(zip_longest(*sides)):
            compared += 1
            if listed and old and new:
                (decode if index else prefill).append(round(kl(old.top, new.top), 6))
            if not (old and new and old.token == new.token):
                differed += 1
                break
    return Probe(prefill_kl=tuple(prefill), decode_kl=tuple(decode), compared=compared, differed=differed)
