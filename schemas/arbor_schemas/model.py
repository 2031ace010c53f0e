"""The base of everything that is stored in the log, and of what the fold makes of it."""

from dataclasses import replace
from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    """Frozen, and finite: JSON has no NaN. Unknown fields are ignored, so later releases can add some."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Record:
    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)  # type: ignore[type-var]
