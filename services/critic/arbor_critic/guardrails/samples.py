"""Whether two sets of requests did the same work. Only a gap that chance cannot explain counts."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean, variance
from typing import NamedTuple

from arbor_schemas.analysis.metrics import completed
from arbor_schemas.events import Finding
from arbor_schemas.measurements import Sample
from arbor_schemas.state import Trial

_SURE = 4.5  # standard errors


class Trait(NamedTuple):
    rule: str
    of: Callable[[Sample], float]
    words: str
    leeway: float  # between launches that got different prompts


_TRAITS = (
    Trait("output_length", lambda s: s.tokens / s.asked, "its outputs were {} as long as the original's", 0.15),
    Trait("token_count", lambda s: s.chars / max(1, s.tokens), "each token that it counted had {} the text", 0.2),
    Trait("prompt_length", lambda s: s.prompt_tokens, "it read {} as many prompt tokens as the original", 0.1),
)
_EXACT = 0.01  # the leeway where the original never varies
_PAIRED = 0.03  # and where both got the same prompts


def unlike(own: Iterable[Trial], usual: Iterable[Trial], paired: bool = False) -> Iterator[Finding]:
    """With `paired`, the launches got the same prompts in the same order, and none of their requests failed."""
    ours, theirs = _requests(own), _requests(usual)
    for trait in _TRAITS if ours and theirs else ():
        left, right = [trait.of(s) for s in ours], [trait.of(s) for s in theirs]
        exact = trait.rule == "output_length" and len(right) > 1 and set(right) == {1}
        ratio = fmean(left) / fmean(right) if any(right) else 1
        leeway = _EXACT if exact else _PAIRED if paired else trait.leeway
        if abs(ratio - 1) > leeway and (exact or (_apart_in_pairs if paired else _apart)(left, right)):
            yield Finding(rule=trait.rule, detail=trait.words.format(f"{ratio:.2f} times"))


def _requests(trials: Iterable[Trial]) -> list[Sample]:
    runs = (run for trial in trials if trial.measurement for run in trial.measurement.runs)
    return [sample for run in runs for sample in completed(run)]


def _apart(left: Sequence[float], right: Sequence[float]) -> bool:
    if min(len(left), len(right)) < 2:
        return False
    spread = max(variance(left), variance(right))  # a few requests can look alike by luck
    return abs(fmean(left) - fmean(right)) > _SURE * math.sqrt(spread / len(left) + spread / len(right))


def _apart_in_pairs(left: Sequence[float], right: Sequence[float]) -> bool:
    gaps = [one - other for one, other in zip(left, right, strict=False)]
    return len(gaps) > 1 and abs(fmean(gaps)) > _SURE * math.sqrt(variance(gaps) / len(gaps))
