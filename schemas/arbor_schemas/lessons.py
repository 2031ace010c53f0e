"""What one campaign learned, and the priors that later campaigns draw from that."""

import math
from typing import Literal

from pydantic import Field

from arbor_schemas.model import Model
from arbor_schemas.settings import Settings, Value, describe


class Lesson(Model):
    """The effect of giving one setting one value, with the other settings at their best."""

    key: str
    value: Value
    kind: Literal["gain", "loss", "nothing", "unclear", "crash", "harm"]
    gain: float = Field(default=0, ge=-10, le=10)  # log ratio
    low: float | None = Field(default=None, ge=-10, le=10)  # the 95% interval, as log ratios
    high: float | None = Field(default=None, ge=-10, le=10)
    reason: str = ""

    @property
    def effect_text(self) -> str:
        """The effect as text, such as `1.20x (1.10 to 1.31)`."""
        ratio = f"{math.exp(self.gain):.2f}x"
        if self.low is None or self.high is None:
            return ratio
        return f"{ratio} ({math.exp(self.low):.2f} to {math.exp(self.high):.2f})"

    def __str__(self) -> str:
        finding = f"{self.kind}, {self.effect_text}" if self.kind in ("gain", "loss") else self.kind
        return ": ".join(filter(None, (describe({self.key: self.value}), finding, self.reason)))


class Observation(Model):
    """One configuration that a campaign launched. Unlike a lesson, it shows what settings do together."""

    settings: Settings
    outcome: Literal["sound", "crashed", "harmful"] = "sound"
    gain: float = Field(default=0, ge=-100, le=100)  # log ratio to that campaign's original


class Prior(Model):
    """The lessons of similar campaigns about one value, combined. A prior steers the search, and is never evidence."""

    key: str
    value: Value
    gain: float = 0  # log ratio, as those campaigns measured it
    trust: float = Field(default=0, ge=0, le=1)  # the weight to give `gain`; 0 if no gain was measured
    crash_risk: float = Field(default=0, ge=0, lt=1)
    accuracy_risk: float = Field(default=0, ge=0, lt=1)
    lesson: str = ""  # from the most similar campaign
