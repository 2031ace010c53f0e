"""Playbooks are data: what is worth trying on an engine, and when. This turns one into actions for a host."""

from functools import cache
from importlib.resources import files
from typing import Any

from pydantic import ConfigDict, Field, TypeAdapter, field_validator
from ruamel.yaml import YAML

from arbor_schemas.actions import Action, Domain
from arbor_schemas.model import Model
from arbor_schemas.profiles import Category, Phase
from arbor_schemas.settings import BUILD, ENV, Condition, Settings, Value
from arbor_schemas.spec import Workload
from arbor_schemas.survey import Survey


class Priors(Model):
    """Set on an entry for all its values, or on one value. The defaults are `Action`'s."""

    model_config = ConfigDict(extra="forbid")
    when: tuple[str, ...] = ()  # such as `cores > 2`, on the facts and on the settings in force
    speedup: float | None = None
    accuracy_risk: float | None = None
    crash_risk: float | None = None
    prepare_seconds: float | None = None
    sign: str | None = None
    target: Category | Phase | None = None
    opens_at: float | None = None

    def given(self) -> dict[str, Any]:
        return self.model_dump(include=set(Priors.model_fields) - {"when"}, exclude_none=True)


class Option(Priors):
    value: Value  # `$name` stands for a fact

    @field_validator("value", mode="before")
    @classmethod
    def _spell(cls, value: object) -> Value:
        return value if isinstance(value, bool) else str(value)


class Entry(Priors):
    key: str
    category: str
    domain: Domain = "framework"
    why: str
    needs: Settings = Field(default_factory=dict)
    values: tuple[Option, ...]

    @field_validator("values", mode="before")
    @classmethod
    def _wrap(cls, values: list[object]) -> list[object]:
        return [value if isinstance(value, dict) else {"value": value} for value in values]


@cache
def load(engine: str) -> tuple[Entry, ...]:
    file = next((f for f in (files(__package__) / "playbooks").iterdir() if f.name == f"{engine}.yaml"), None)
    return TypeAdapter(tuple[Entry, ...]).validate_python(YAML(typ="safe").load(file.read_text())) if file else ()


def actions(
    entries: tuple[Entry, ...], survey: Survey, workload: Workload, kept: Settings | None = None
) -> list[Action]:
    """Conditions see the changes `kept` so far, so one keep can open further actions."""
    known = facts(survey, workload) | (kept or {})
    if (size := str((kept or {}).get(str(known.get("tp_flag"))))).isdecimal():
        known["tp"] = size
    found: dict[str, Action] = {}
    for entry in entries:
        for option in entry.values:
            named = all(_fact(value) in known for value in (option.value, *entry.needs.values()) if _fact(value))
            if named and all(_holds(condition, known) for condition in entry.when + option.when):
                action = _action(entry, option, survey, known)
                if all(_accepted(survey, key, value) for key, value in action.settings.items()):
                    found.setdefault(action.name, action)
    return list(found.values())


def chained(entries: tuple[Entry, ...], survey: Survey, workload: Workload, kept: Settings) -> list[Action]:
    """The actions that are open, and then those that one of them would open, with that one as a prerequisite."""
    first = actions(entries, survey, workload, kept)
    offered = {(action.key, action.value) for action in first}
    conditions = (condition for entry in entries for part in (entry, *entry.values) for condition in part.when)
    watched = {condition.split()[0] for condition in conditions} | {survey.facts.get("tp_flag")}
    later = [
        action.model_copy(update={"needs": opener.settings | action.needs})
        for opener in first
        if not watched.isdisjoint(opener.settings)
        for action in actions(entries, survey, workload, kept | opener.settings)
        if (action.key, action.value) not in offered and action.key not in opener.settings
    ]
    return first + later


def facts(survey: Survey, workload: Workload) -> Settings:
    hardware = survey.hardware
    streams = workload.concurrency or 32
    numbers = {
        "streams": streams,
        "twice_streams": 2 * streams,
        "cores": hardware.cores,
        "half_cores": max(1, hardware.cores // 2),
        "devices": hardware.devices,
        "input_tokens": workload.input_tokens[1],
    }
    features: Settings = dict.fromkeys(hardware.features, True)
    named: Settings = {"device": hardware.kind, "dataset": workload.dataset is not None}
    named |= {name: str(number) for name, number in numbers.items()}
    if capability := next((feature[2:] for feature in features if feature[:2] == "sm" and feature[2:].isdigit()), None):
        named["sm"] = capability
    return {**survey.settings, **features, **survey.facts, **named}


def _holds(condition: str, known: Settings) -> bool:
    key, operator, values = condition.split(maxsplit=2)
    either = ({"true": True, "false": False}.get(value, value) for value in values.split("|"))
    return any(Condition.model_validate({"key": key, "operator": operator, "value": v}).holds(known) for v in either)


def _fact(value: Value) -> str:
    """The name in `$name`."""
    return value[1:] if isinstance(value, str) and value.startswith("$") else ""


def _action(entry: Entry, option: Option, survey: Survey, known: Settings) -> Action:
    def filled(value: Value) -> Value:
        return known[_fact(value)] if _fact(value) else value

    return Action(
        key=survey.canonical(entry.key),
        value=filled(option.value),
        needs={survey.canonical(key): filled(value) for key, value in entry.needs.items()},
        category=entry.category,
        domain=entry.domain,
        why=entry.why,
        **entry.given() | option.given(),
    )


def _accepted(survey: Survey, key: str, value: Value) -> bool:
    """Whether the installed engine allows it, as far as it has said."""
    if key.startswith(ENV):
        name, own = key.removeprefix(ENV), str(survey.facts.get("variables", "")).split()
        return not own or name in own or not name.startswith(f"{survey.engine.upper()}_")  # others are its libraries'
    if key.startswith(BUILD):
        return key in survey.settings
    if not key.startswith("-"):
        return True
    flag = survey.flag(key.partition(".")[0])  # the rest names a field of its JSON
    if flag is None or flag.takes_value == isinstance(value, bool):
        return False
    return not flag.choices or value in flag.choices
