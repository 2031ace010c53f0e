"""The format of a playbook's file. `docs/playbooks.md` describes each field."""

from functools import cache
from importlib.resources import files
from typing import Any

from pydantic import ConfigDict, Field, TypeAdapter, field_validator
from ruamel.yaml import YAML

from arbor_schemas.actions import Domain, Symptom
from arbor_schemas.model import Model
from arbor_schemas.profiles import Category, Phase
from arbor_schemas.settings import Settings, Value


class SharedFields(Model):
    """These may be set on an entry, for all its values, or on one value. The defaults are those of `Action`."""

    model_config = ConfigDict(extra="forbid")
    when: tuple[str, ...] = ()  # conditions such as `cores > 2`, on the facts and on the baseline's settings
    speedup: float | None = None
    accuracy_risk: float | None = None
    crash_risk: float | None = None
    prepare_seconds: float | None = None
    sign: str | None = None
    target: Category | Phase | None = None
    opens_at: float | None = None
    symptom: Symptom | None = None

    def action_fields(self) -> dict[str, Any]:
        return self.model_dump(include=set(SharedFields.model_fields) - {"when"}, exclude_none=True)


class Option(SharedFields):
    value: Value  # `$name` stands for the fact of that name, or for each of the named models of that kind

    @field_validator("value", mode="before")
    @classmethod
    def _numbers_as_text(cls, value: object) -> Value:
        return value if isinstance(value, bool) else str(value)


class Entry(SharedFields):
    key: str
    category: str
    domain: Domain = "framework"
    why: str
    needs: Settings = Field(default_factory=dict)
    values: tuple[Option, ...]

    @field_validator("values", mode="before")
    @classmethod
    def _bare_values_as_options(cls, values: list[object]) -> list[object]:
        return [value if isinstance(value, dict) else {"value": value} for value in values]


@cache
def load(engine: str) -> tuple[Entry, ...]:
    """Empty for an engine that has no playbook."""
    for file in (files(__package__) / "engines").iterdir():
        if file.name == f"{engine}.yaml":
            entries = YAML(typ="safe").load(file.read_text())
            return TypeAdapter(tuple[Entry, ...]).validate_python(entries)
    return ()
