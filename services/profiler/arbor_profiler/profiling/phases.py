"""Where requests spend their time, as a client sees it. Any server can be profiled this way."""

from collections.abc import Sequence
from statistics import median

from arbor_schemas.measurements import Sample
from arbor_schemas.profiles import Phase


def shares(loaded: Sequence[Sample], alone: Sequence[Sample]) -> dict[Phase, float]:
    """A request sent alone waits for its prefill and nothing else. Under load, the rest of that wait is queueing."""
    paces = [waited / size for waited, _, size in _spans(alone)]
    times: dict[Phase, float] = {"queueing": 0, "prefill": 0, "decode": 0}
    for waited, decoded, size in _spans(loaded) if paces else ():
        prefill = min(waited, median(paces) * size)
        times["queueing"] += waited - prefill
        times["prefill"] += prefill
        times["decode"] += decoded
    total = sum(times.values())
    return {phase: time / total for phase, time in times.items()} if total else {}


def _spans(samples: Sequence[Sample]) -> list[tuple[float, float, int]]:
    """Of each answered request: the seconds before its first token and after, and the size of its prompt."""
    answered = [(s, s.first) for s in samples if s.first is not None and not s.error]
    return [(first - s.sent, s.done - first, max(1, s.prompt_tokens)) for s, first in answered]
