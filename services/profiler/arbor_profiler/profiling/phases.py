"""Where requests spend their time, as a client sees it. Any server can be profiled this way."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from arbor_schemas.measurements import Sample
from arbor_schemas.profiles import Phase


class _Timing(NamedTuple):
    ttft: float
    decode_seconds: float
    prompt_tokens: int


def shares(loaded: Sequence[Sample], alone: Sequence[Sample]) -> dict[Phase, float]:
    """The TTFT of a request sent alone is all prefill. Under load, the rest of the TTFT is queueing."""
    baselines = _timings(alone)
    if not baselines:
        return {}
    prefill_per_token = median(timing.ttft / timing.prompt_tokens for timing in baselines)
    times: dict[Phase, float] = {"queueing": 0, "prefill": 0, "decode": 0}
    for timing in _timings(loaded):
        prefill = min(timing.ttft, prefill_per_token * timing.prompt_tokens)
        times["queueing"] += timing.ttft - prefill
        times["prefill"] += prefill
        times["decode"] += timing.decode_seconds
    total = sum(times.values())
    return {phase: time / total for phase, time in times.items()} if total else {}


def _timings(samples: Sequence[Sample]) -> list[_Timing]:
    return [
        _Timing(sample.first - sample.sent, sample.done - sample.first, max(1, sample.prompt_tokens))
        for sample in samples
        if sample.first is not None and not sample.error
    ]
