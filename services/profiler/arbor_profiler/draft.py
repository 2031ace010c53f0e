"""A measurement in the making. It outlasts whatever ends the trial."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from arbor_schemas.measurements import Measurement


@dataclass
class Draft:
    result: Measurement
    stage: Literal["prepare", "start", "load", "probe", "task", "profile"] = "prepare"

    def note(self, **findings: Any) -> None:
        self.result = self.result.model_copy(update=findings)

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        """Adds the time that passes to this field."""
        start = time.monotonic()
        try:
            yield
        finally:
            self.note(**{name: round(getattr(self.result, name) + time.monotonic() - start, 3)})
