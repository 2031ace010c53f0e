"""A process that sends loads, one after another, and does nothing else. It exits when the profiler is gone."""

import asyncio
import gc
import os
import selectors
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle

from arbor_profiler.load.client import connect
from arbor_profiler.load.generator import LoadGenerator
from arbor_profiler.load.messages import READY, STOP, Order, Report
from arbor_profiler.load.queue import PromptQueue

_MIN_REPORT_INTERVAL = 0.01
_MAX_REPORT_INTERVAL = 0.1


class _IdleTimingSelector(selectors.DefaultSelector):
    """Adds up the time that its loop sleeps. Processor time alone would miss a worker that is starved of it."""

    idle_seconds = 0.0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        ready = super().select(0)
        if ready or timeout == 0:
            return ready
        start = time.monotonic()
        ready = super().select(timeout)
        self.idle_seconds += time.monotonic() - start
        return ready


def main(profiler: Connection) -> None:
    gc.freeze()  # a collection that walked every imported object would show in the latencies
    selector = _IdleTimingSelector()
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selector)) as runner:
        profiler.send(READY)
        while True:
            order = profiler.recv()
            if order == STOP:  # the load had ended by then
                continue
            with os.fdopen(recv_handle(profiler), "r+b", buffering=0) as file:
                selector.idle_seconds = 0
                runner.run(_send_load(profiler, order, PromptQueue(file), selector))


async def _send_load(profiler: Connection, order: Order, queue: PromptQueue, selector: _IdleTimingSelector) -> None:
    loop = asyncio.get_running_loop()
    began = time.monotonic()
    async with connect(order.url, order.api_key, order.timeout) as client:
        client.common_fields = order.common_fields
        generator = LoadGenerator(client, order.api, queue, order.schedule)
        sending = asyncio.create_task(generator.run())
        sending.add_done_callback(lambda _: generator.has_outcomes.set())

        def stop() -> None:
            loop.remove_reader(profiler)
            sending.cancel()

        loop.add_reader(profiler, stop)  # at STOP, or at the profiler's death
        is_last = False
        while not is_last:
            await _wait_for_news(generator, sending)
            is_last = sending.done()
            if is_last and not sending.cancelled():
                sending.result()  # a bug ends the worker, and so voids the trial
            now = time.monotonic()
            report = Report(
                outcomes=generator.collect(),
                seconds=now - order.schedule.start,
                busy_seconds=now - began - selector.idle_seconds,
                chars=generator.chars,
                last_chunk_at=client.last_chunk_at,
                is_last=is_last,
            )
            await asyncio.to_thread(profiler.send, report)  # a busy profiler must not hold up the requests
        loop.remove_reader(profiler)


async def _wait_for_news(generator: LoadGenerator, sending: asyncio.Task[None]) -> None:
    await asyncio.wait([sending], timeout=_MIN_REPORT_INTERVAL)
    with suppress(TimeoutError):
        async with asyncio.timeout(_MAX_REPORT_INTERVAL - _MIN_REPORT_INTERVAL):
            await generator.has_outcomes.wait()


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        main(Connection(int(sys.argv[1])))
