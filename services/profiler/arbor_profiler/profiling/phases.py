"""Where a server's time goes, as far as a client can tell. Any server can be profiled this way.

A prefill takes the whole device, and so delays every request in flight. It is therefore set against the time for which
the server was busy, and not against the sum of the requests' times.
"""

from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from arbor_schemas.measurements import Sample
from arbor_schemas.profiles import Phase


class _Span(NamedTuple):
    """A time in which the requests in flight did not change."""

    seconds: float
    waiting: int  # for their first token
    decoding: int


def shares(loaded: Sequence[Sample], alone: Sequence[Sample], tiny: Sequence[Sample] = ()) -> dict[Phase, float]:
    """`alone` are the workload's prompts, sent one at a time, and `tiny` are prompts of a few words, sent likewise.

    Prefill can take only time in which a request waits. The rest is split between the requests that decode and
    those that wait although the server is not busy with any prefill, which is queueing.
    """
    loaded, alone, tiny = map(_answered, (loaded, alone, tiny))
    spans = list(_spans(loaded))
    busy = sum(span.seconds for span in spans)
    if not alone or not busy:
        return {}
    with_waiting = sum(span.seconds for span in spans if span.waiting)
    prompt_tokens = sum(sample.prompt_tokens or 1 for sample in loaded)
    prefill = min(with_waiting, prompt_tokens * _prefill_seconds_per_token(alone, tiny))
    unexplained = 1 - prefill / with_waiting if with_waiting else 0
    queueing = unexplained * sum(span.seconds * span.waiting / (span.waiting + span.decoding) for span in spans)
    return {"queueing": queueing / busy, "prefill": prefill / busy, "decode": max(0, 1 - (queueing + prefill) / busy)}


def _answered(samples: Sequence[Sample]) -> Sequence[Sample]:
    return [sample for sample in samples if sample.first is not None and not sample.error]


def _ttft(sample: Sample) -> float:
    return (sample.first or 0) - sample.sent


def _prefill_seconds_per_token(alone: Sequence[Sample], tiny: Sequence[Sample]) -> float:
    """Without the wait that any request has, however short: the requests of a batch share that."""
    tokens = median(sample.prompt_tokens or 1 for sample in alone)
    per_token = median(_ttft(sample) / (sample.prompt_tokens or 1) for sample in alone)
    fixed_seconds = median(map(_ttft, tiny)) if tiny else 0
    return max(0, per_token - fixed_seconds / tokens)


def _spans(samples: Sequence[Sample]) -> Iterator[_Span]:
    changes = []  # a time, and how the numbers of waiting and of decoding requests change then
    for sample in samples:
        changes += [(sample.sent, 1, 0), (sample.first or 0, -1, 1), (sample.done, 0, -1)]
    previous = 0.0
    waiting = decoding = 0
    for moment, more_waiting, more_decoding in sorted(changes):
        if moment > previous and waiting + decoding:
            yield _Span(moment - previous, waiting, decoding)
        previous = moment
        waiting += more_waiting
        decoding += more_decoding
