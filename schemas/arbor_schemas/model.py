"""Base classes: `Model` for what the log stores, and `Record` for the state that the fold derives."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    """Frozen, and finite: JSON has no NaN. Unknown fields are ignored, so later releases can add some."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Record:
    """A mixin for frozen dataclasses."""

    def replace(self, **changes: Any) -> Self:
        """Like `dataclasses.replace`, in a fifth of the time: the fold does this several times for each event."""
        changed = object.__new__(type(self))
        object.__setattr__(changed, "__dict__", self.__dict__ | changes)
        assert len(changed.__dict__) == len(self.__dict__), f"no such field among {list(changes)}"
        return changed
