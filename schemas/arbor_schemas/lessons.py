"""What one campaign learned, and what another makes of it."""

import math
from typing import Literal

from pydantic import Field

from arbor_schemas.model import Model
from arbor_schemas.settings import Settings, Value, describe


class Lesson(Model):
    """What giving one setting one value did, beside the best of the rest."""

    key: str
    value: Value
    kind: Literal["gain", "loss", "nothing", "unclear", "crash", "harm"]
    gain: float = Field(default=0, ge=-10, le=10)  # in logs
    low: float | None = Field(default=None, ge=-10, le=10)  # of its 95% interval, likewise
    high: float | None = Field(default=None, ge=-10, le=10)
    reason: str = ""

    @property
    def figure(self) -> str:
        """Its effect, as every output shows it."""
        ratio = f"{math.exp(self.gain):.2f}x"
        if self.low is None or self.high is None:
            return ratio
        return f"{ratio} ({math.exp(self.low):.2f} to {math.exp(self.high):.2f})"

    def __str__(self) -> str:
        finding = f"{self.kind}, {self.figure}" if self.kind in ("gain", "loss") else self.kind
        return ": ".join(filter(None, (describe({self.key: self.value}), finding, self.reason)))


class Observation(Model):
    """One configuration that a campaign launched. Unlike a lesson, it shows what settings do together."""

    settings: Settings
    outcome: Literal["sound", "crashed", "harmful"] = "sound"
    gain: float = Field(default=0, ge=-100, le=100)  # over that campaign's original, in logs


class Prior(Model):
    """The lessons of similar campaigns on one value, weighed together. It steers a search, and proves nothing."""

    key: str
    value: Value
    gain: float = 0  # in logs, as measured there
    trust: float = Field(default=0, ge=0, le=1)  # in that figure; 0 if there is none
    crash_risk: float = Field(default=0, ge=0, lt=1)
    accuracy_risk: float = Field(default=0, ge=0, lt=1)
    lesson: str = ""  # from the most similar
