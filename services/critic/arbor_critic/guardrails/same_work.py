"""Whether two sets of requests did the same work. Only a gap that chance cannot explain counts."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean, variance
from typing import NamedTuple

from arbor_schemas.analysis.metrics import completed_requests
from arbor_schemas.events import Finding
from arbor_schemas.measurements import Sample
from arbor_schemas.state import Trial

_CRITICAL_Z = 4.5  # standard errors by which two means must differ
_EXACT_TOLERANCE = 0.01  # where the original never varies
_PAIRED_TOLERANCE = 0.03  # where both sides got the same prompts


class Quantity(NamedTuple):
    """Something about a request that a faster configuration must leave as it was."""

    rule: str
    measure: Callable[[Sample], float]
    message: str
    tolerance: float  # between launches that got different prompts


_QUANTITIES = (
    Quantity(
        rule="output_length",
        measure=lambda sample: sample.tokens / sample.asked,
        message="its outputs were {:.2f} times as long as the original's",
        tolerance=0.15,
    ),
    Quantity(
        rule="token_count",
        measure=lambda sample: sample.chars / max(1, sample.tokens),
        message="each token that it counted had {:.2f} times as much text as the original's",
        tolerance=0.2,
    ),
    Quantity(
        rule="prompt_length",
        measure=lambda sample: sample.prompt_tokens,
        message="it read {:.2f} times as many prompt tokens as the original",
        tolerance=0.1,
    ),
)


def work_differences(trials: Iterable[Trial], reference: Iterable[Trial], paired: bool = False) -> Iterator[Finding]:
    """With `paired`, both sides got the same prompts in the same order, and none of their requests failed."""
    samples = _completed_requests(trials)
    reference_samples = _completed_requests(reference)
    if not samples or not reference_samples:
        return
    for quantity in _QUANTITIES:
        values = [quantity.measure(sample) for sample in samples]
        expected = [quantity.measure(sample) for sample in reference_samples]
        ratio = fmean(values) / fmean(expected) if any(expected) else 1
        gap = abs(ratio - 1)
        always_full_length = quantity.rule == "output_length" and len(expected) > 1 and set(expected) == {1}
        if always_full_length:
            differs = gap > _EXACT_TOLERANCE
        elif paired:
            differs = gap > _PAIRED_TOLERANCE and _paired_z_test(values, expected)
        else:
            differs = gap > quantity.tolerance and _two_sample_z_test(values, expected)
        if differs:
            yield Finding(rule=quantity.rule, detail=quantity.message.format(ratio))


def _completed_requests(trials: Iterable[Trial]) -> list[Sample]:
    runs = (run for trial in trials if trial.measurement for run in trial.measurement.runs)
    return [sample for run in runs for sample in completed_requests(run)]


def _two_sample_z_test(left: Sequence[float], right: Sequence[float]) -> bool:
    """Whether the means differ significantly."""
    if min(len(left), len(right)) < 2:
        return False
    larger_variance = max(variance(left), variance(right))  # a few requests can look alike by luck
    standard_error = math.sqrt(larger_variance / len(left) + larger_variance / len(right))
    return abs(fmean(left) - fmean(right)) > _CRITICAL_Z * standard_error


def _paired_z_test(left: Sequence[float], right: Sequence[float]) -> bool:
    """Whether the mean difference is significantly far from zero."""
    differences = [one - other for one, other in zip(left, right, strict=False)]
    if len(differences) < 2:
        return False
    standard_error = math.sqrt(variance(differences) / len(differences))
    return abs(fmean(differences)) > _CRITICAL_Z * standard_error
