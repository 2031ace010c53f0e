"""What one campaign learned, and what another makes of it."""

import math
from typing import Literal

from pydantic import Field

from arbor_schemas.model import Model
from arbor_schemas.settings import Value, describe


class Lesson(Model):
    """What giving one setting one value did, beside the best of the rest."""

    key: str
    value: Value
    kind: Literal["gain", "loss", "nothing", "unclear", "crash", "harm"]
    gain: float = Field(default=0, ge=-10, le=10)  # in logs
    reason: str = ""

    def __str__(self) -> str:
        figure = f" ({math.exp(self.gain):.2f}x)" if self.kind in ("gain", "loss") else ""
        return ": ".join(filter(None, (describe({self.key: self.value}), self.kind + figure, self.reason)))


class Prior(Model):
    """The lessons of similar campaigns on one value, weighed together. It steers a search, and proves nothing."""

    key: str
    value: Value
    gain: float = 0  # in logs, as measured there
    trust: float = Field(default=0, ge=0, le=1)  # in that figure; 0 if there is none
    crash_risk: float = Field(default=0, ge=0, lt=1)
    accuracy_risk: float = Field(default=0, ge=0, lt=1)
    lesson: str = ""  # from the most similar
