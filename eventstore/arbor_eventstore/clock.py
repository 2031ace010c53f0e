"""The broker's time, on a host whose own wall clock may be wrong, or jump."""

import asyncio
import math
import time


class Clock:
    def __init__(self) -> None:
        self.is_set = asyncio.Event()
        self._offset = -math.inf  # from time.monotonic

    def now(self) -> float:
        return time.monotonic() + self._offset

    def witness(self, stamp: float, asked: float) -> None:
        """The broker's clock read `stamp` between the monotonic time `asked` and now. Move no further than needed."""
        least = stamp - time.monotonic()
        most = stamp - asked
        self._offset = min(max(self._offset, least), most)
        self.is_set.set()
