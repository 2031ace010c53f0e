"""Whether a server that is not ready yet is getting anywhere."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import psutil

_MIN_INTERVAL = 0.2  # seconds between looks
_LOOK_SHARE = 1 / 20  # of the time, since a cache may be large and far away
_MAX_PAUSE = 60  # seconds between two signs of one compile or download
_MAX_LINE = 500
_COMPILERS = {"nvcc", "cicc", "ptxas", "hipcc", "clang", "amdclang", "cc1", "cc1plus"}
_COMPILER_SUFFIX = re.compile(r"(\+\+)?(-\d+)?$")
_VARYING_WORD = re.compile(r"\S*[\d/]\S*|[^\w\s]|[^\x00-\x7f]")  # times, ids, paths and bars
_COUNTER = re.compile(r"\d+%\||\d+% Completed|(?<![\w/.])[\d.]+[kMG]?i?B? ?/ ?[\d.]+[kMG]?i?B?(?![\w/.])")
_COMPLAINT = re.compile(r"error|fail|retry|exception|timed out|refused|waiting", re.IGNORECASE)


class LogProgress:
    """A line is news if its words are new, or if it moves a counter such as `3/8`. A repeated complaint never is."""

    def __init__(self) -> None:
        self.news = 0
        self._seen: set[int] = set()
        self._unfinished = b""
        self._stopped = False

    def stop(self) -> None:
        """Under load, reading each line would take time from the measurement."""
        self._stopped = True

    def write(self, data: bytes) -> None:
        if self._stopped:
            return
        *lines, unfinished = re.split(rb"[\r\n]", self._unfinished + data)
        self._unfinished = unfinished[-_MAX_LINE:]
        for line in lines:
            self._read(line[:_MAX_LINE].decode(errors="replace"))
        if data and not data.strip(b"."):  # llama.cpp's progress bar
            self.news += 1

    def _read(self, line: str) -> None:
        counters = () if _COMPLAINT.search(line) else _COUNTER.findall(line)
        key = hash((*_VARYING_WORD.sub("", line).split(), *counters))
        if key not in self._seen:
            self._seen.add(key)
            self.news += 1


@dataclass
class StartProgress:
    """Follows one start's log, its compilers and the caches that it fills."""

    cache_bytes: Callable[[], int] = lambda: 0
    on_progress: Callable[[], None] = lambda: None
    log: LogProgress = field(default_factory=LogProgress)
    one_off_seconds: float = 0  # spent on compiling or downloading, which later launches are spared

    @asynccontextmanager
    async def timeout(self, seconds: float, processes: Callable[[], Sequence[psutil.Process]]) -> AsyncIterator[None]:
        """Raises `TimeoutError` once the start has made no progress for this long."""

        def announce() -> None:
            if not limit.expired():
                limit.reschedule(asyncio.get_running_loop().time() + seconds)
                self.on_progress()

        async with asyncio.timeout(seconds) as limit:
            log = asyncio.create_task(self._follow_log(announce))
            work = asyncio.create_task(self._follow_work(processes, announce))
            try:
                yield
            finally:
                log.cancel()
                work.cancel()
                self.log.stop()

    async def _follow_log(self, announce: Callable[[], None]) -> None:
        news = 0
        while True:
            await asyncio.sleep(_MIN_INTERVAL)
            if self.log.news > news:
                news = self.log.news
                announce()

    async def _follow_work(
        self, processes: Callable[[], Sequence[psutil.Process]], announce: Callable[[], None]
    ) -> None:
        def measure() -> tuple[int, dict[int, float]]:
            return self.cache_bytes(), _compiler_seconds(processes())

        last_sign = None
        looked_at = time.monotonic()
        size, compilers = await asyncio.to_thread(measure)
        cost = time.monotonic() - looked_at
        while True:
            await asyncio.sleep(max(_MIN_INTERVAL, cost / _LOOK_SHARE))
            now = time.monotonic()
            new_size, new_compilers = await asyncio.to_thread(measure)
            cost = time.monotonic() - now
            if new_size > size or new_compilers.items() - compilers.items():
                goes_on = last_sign is not None and now - last_sign < _MAX_PAUSE
                self.one_off_seconds += now - (last_sign if last_sign and goes_on else looked_at)
                last_sign = now
                announce()
            size, compilers, looked_at = new_size, new_compilers, now


def _compiler_seconds(processes: Sequence[psutil.Process]) -> dict[int, float]:
    """One kernel can take minutes, with nothing written. Other processes' CPU time is no sign: a deadlock spins too."""
    seconds = {}
    for process in processes:
        with suppress(psutil.Error):
            if _COMPILER_SUFFIX.sub("", process.name(), count=1) in _COMPILERS:
                seconds[process.pid] = process.cpu_times().user
    return seconds
