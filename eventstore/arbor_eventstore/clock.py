"""The broker's time, on a host whose own wall clock may be wrong, or jump."""

import math
import time


class Clock:
    def __init__(self) -> None:
        self._offset = -math.inf  # from time.monotonic

    def now(self) -> float:
        return time.monotonic() + self._offset

    def witness(self, stamp: float, asked: float) -> None:
        """The broker's clock read `stamp` between the monotonic time `asked` and now. Move no further than needed."""
        self._offset = min(max(self._offset, stamp - time.monotonic()), stamp - asked)
