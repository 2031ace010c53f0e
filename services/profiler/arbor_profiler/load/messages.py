"""What the profiler and its load workers tell each other."""

from typing import NamedTuple

from arbor_profiler.load.client import Json
from arbor_profiler.load.generator import Outcome, Schedule

READY = "ready"  # from a worker, once it has started
STOP = "stop"  # to a worker, which then cuts short its requests and makes a last report


class Order(NamedTuple):
    """A share of a load. The descriptor of the prompts' queue follows it."""

    url: str
    api_key: str | None
    timeout: float
    common_fields: Json
    api: str
    schedule: Schedule


class Report(NamedTuple):
    outcomes: list[Outcome]  # since the last report
    seconds: float  # since the load's start
    busy_seconds: float  # the part in which the worker was not waiting for the server
    chars: int  # of all the text that has arrived
    last_chunk_at: float  # on the monotonic clock
    is_last: bool
