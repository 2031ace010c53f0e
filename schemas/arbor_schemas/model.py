"""The base of everything that is stored in the log."""

from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    """Frozen, and finite: JSON has no NaN. Unknown fields are ignored, so later releases can add some."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)
