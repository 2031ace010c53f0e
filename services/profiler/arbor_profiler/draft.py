"""A trial's measurement so far. Whatever ends the trial, what was measured until then is reported."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from arbor_schemas.measurements import Measurement, Stage


@dataclass
class DraftMeasurement:
    result: Measurement
    stage: Stage = "prepare"

    def update(self, **fields: Any) -> None:
        self.result = self.result.model_copy(update=fields)

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        """Adds the duration of the block to the field `name`."""
        start = time.monotonic()
        try:
            yield
        finally:
            total = getattr(self.result, name) + time.monotonic() - start
            self.update(**{name: round(total, 3)})
