"""Notices when the profiler itself stood still: stopped, frozen, swapped out, or on a machine that was suspended.

The clock runs on meanwhile, so the server would seem slow or hung.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

import psutil

from arbor_profiler.load import workers
from arbor_schemas.measurements import Failure, Measurement, Stage
from arbor_schemas.telemetry import Telemetry

_LOOK_INTERVAL = 0.1  # seconds
_MIN_STALL = 2  # seconds; a busy host can keep a process waiting for less
_MAX_UNTIMED_STALL = 20  # seconds in all; a host that loads a large model may swap for a while
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # on Linux, only the first counts a suspension


class StallWatch:
    """Looks from a thread, so that a call that blocks the event loop is no stall. `stage` tells a launch's stage."""

    def __init__(self, stage: Callable[[], Stage] = lambda: "prepare") -> None:
        self.seconds = 0.0  # of all the stalls
        self._stage = stage
        self._hit_load = False
        self._loop = asyncio.get_running_loop()
        self._spoiled = asyncio.Event()
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._watch, args=(_idle_clock(),), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()  # it takes a last look: after a stall, a time limit may have woken first

    async def until_spoiled(self) -> None:
        """Returns once nothing that the launch goes on to measure could be used."""
        await self._spoiled.wait()

    def spoils(self, measurement: Measurement) -> bool:
        """A short stall outside the load matters only if it may be why the launch failed."""
        may_explain_failure = measurement.failure is not None and measurement.failure.kind != "exit"
        return self._spoils_any_outcome() or (self.seconds > 0 and may_explain_failure)

    def void_measurement(self) -> Measurement:
        """All that is reported of a spoiled launch: its samples and its log would only mislead."""
        message = f"Arbor's profiler stood still for {self.seconds:.0f} s, as if stopped or on a suspended host"
        failure = Failure(stage=self._stage(), kind="host", message=message)
        return Measurement(failure=failure, telemetry=Telemetry(stalled_seconds=round(self.seconds, 3)))

    def _spoils_any_outcome(self) -> bool:
        return self._hit_load or self.seconds > _MAX_UNTIMED_STALL

    def _watch(self, ran_at: float) -> None:
        stages = {self._stage()}
        has_ended = False
        while not has_ended:
            has_ended = self._ended.wait(_LOOK_INTERVAL)
            stage = self._stage()
            stages.add(stage)
            now = _idle_clock()
            if now - ran_at > _MIN_STALL:
                self._record(now - ran_at, stages)
            elif _is_a_worker_stopped():
                continue
            ran_at = now
            stages = {stage}

    def _record(self, seconds: float, stages: set[Stage]) -> None:
        if stages == {"profile"}:  # the measurement is complete by then, and no decision rests on a profile
            return
        self.seconds += seconds
        self._hit_load |= "load" in stages
        if self._spoils_any_outcome():
            self._loop.call_soon_threadsafe(self._spoiled.set)


def _idle_clock() -> float:
    """Stands still while this process computes: parsing a large trace keeps every other thread waiting."""
    return time.clock_gettime(_CLOCK) - time.process_time()


def _is_a_worker_stopped() -> bool:
    """Load workers have sessions of their own, so they can be stopped while the profiler runs."""
    for process in workers.lent_processes():
        with suppress(psutil.Error):
            if process.status() == psutil.STATUS_STOPPED:
                return True
    return False
