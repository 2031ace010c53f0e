"""Which of a failed launch's settings the failure points to."""

import re
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files

from pydantic import Field, TypeAdapter
from ruamel.yaml import YAML

from arbor_schemas.analysis.evidence import measured
from arbor_schemas.model import Model
from arbor_schemas.settings import ENV, PREPARE, Settings, number
from arbor_schemas.state import State, Trial


class Hint(Model):
    says: str
    large: tuple[str, ...] = ()
    small: tuple[str, ...] = ()
    also: tuple[str, ...] = Field(default=(), alias="with")
    needs: Settings = Field(default_factory=dict)


@dataclass(frozen=True)
class Suspects:
    """Together, these settings fail."""

    settings: Settings
    large: tuple[str, ...] = ()
    small: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()  # flags that the engine does not have
    most: str | None = None
    needs: Settings = field(default_factory=dict)
    named: bool = True  # by the engine, and not only by being new in the launch


_UNKNOWN = re.compile(r"unrecognized arg|(unknown|invalid|no such) (argument|option|flag)|been removed", re.IGNORECASE)
_TOO_MUCH = {"out_of_memory", "latency_limit"}


@cache
def _hints() -> tuple[Hint, ...]:
    text = files(__package__).joinpath("hints.yaml").read_text(encoding="utf-8")
    return TypeAdapter(tuple[Hint, ...]).validate_python(YAML(typ="safe").load(text))


def suspects(state: State, trial: Trial) -> Suspects | None:
    """None unless the engine's words name them, or only one setting is new."""
    diagnosis = trial.review and trial.review.diagnosis
    said, changed = "\n".join(diagnosis.evidence) if diagnosis else "", state.changes(trial.settings)
    if hinted := _hinted(state, trial, said):
        return hinted
    if _UNKNOWN.search(said) and (named := tuple(key for key in changed if mentions(state, said, key))):
        return Suspects({named[0]: changed[named[0]]}, unknown=named[:1])
    new = untried(state, trial)
    if len(new) != 1:
        return None
    large = tuple(key for key in new if trial.rules & _TOO_MUCH and _raised(state, key, new))
    # Memory and latency are spent by all the settings together, so elsewhere this one may fit.
    return Suspects(changed if trial.rules & _TOO_MUCH else new, large=large, named=False)


def _hinted(state: State, trial: Trial, said: str) -> Suspects | None:
    effective, changed = state.effective(trial.settings), state.changes(trial.settings)
    for hint in _hints():
        keys = (*hint.large, *hint.small, *hint.also)
        if (match := re.search(hint.says, said, re.IGNORECASE)) and changed.keys() & keys:
            involved = {key: effective[key] for key in keys if key in effective}
            large, small = (tuple(key for key in side if key in changed) for side in (hint.large, hint.small))
            context = changed if "out_of_memory" in trial.rules else {}
            return Suspects(context | involved, large, small, most=match.groupdict().get("most"), needs=hint.needs)
    return None


def untried(state: State, trial: Trial) -> Settings:
    """Its changes that no earlier launch has passed every check with."""
    clean = [t.settings.items() for t in state.trials[: trial.id] if _passed(t, trial)]
    return {key: v for key, v in state.changes(trial.settings).items() if not any((key, v) in c for c in clean)}


def _passed(earlier: Trial, trial: Trial) -> bool:
    probed = measured(earlier) and earlier.measurement is not None and earlier.measurement.probe is not None
    return probed and (earlier.order.thorough or not trial.rules & {"task", "sweep"})


def _raised(state: State, key: str, settings: Settings) -> bool:
    value, original = number(settings[key]), number(state.effective({}).get(key))
    return value is not None and original is not None and value > original


def mentions(state: State, text: str, key: str) -> bool:
    """By any of its flags, or as the `snake_case` field that a long flag becomes."""
    flag = state.survey and state.survey.flag(key)
    names = {*(flag.names if flag else ()), key.removeprefix(ENV)} if not key.startswith(PREPARE) else set()
    names |= {name[2:].replace("-", "_") for name in names if name.startswith("--") and "-" in name[2:]}
    return any(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text) for name in names)
