"""Which of a failed launch's settings the failure points to."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files

from pydantic import ConfigDict, Field, TypeAdapter
from ruamel.yaml import YAML

from arbor_schemas.analysis.evidence import is_sound_measurement
from arbor_schemas.model import Model
from arbor_schemas.settings import ENV, PREPARE, Settings, Value, as_number
from arbor_schemas.state import State, Trial


class Hint(Model):
    """The fields are explained at the top of hints.yaml."""

    model_config = ConfigDict(extra="forbid")
    match: str
    too_large: tuple[str, ...] = ()
    too_small: tuple[str, ...] = ()
    involved: tuple[str, ...] = ()
    needs: Settings = Field(default_factory=dict)


@dataclass(frozen=True)
class Suspects:
    """Settings that fail together, and what is known about how they fail."""

    settings: Settings
    too_large: tuple[str, ...] = ()
    too_small: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()  # flags that the engine does not have
    maximum: str | None = None  # the largest value that the engine accepts
    needs: Settings = field(default_factory=dict)  # what would make the settings work
    named_by_engine: bool = True  # otherwise they are suspected only because they are new in the launch


_UNKNOWN_FLAG = re.compile(
    r"unrecognized arg|(unknown|invalid|no such) (argument|option|flag)|been removed", re.IGNORECASE
)
_RESOURCE_RULES = {"out_of_memory", "latency_limit"}


@cache
def _hints() -> tuple[Hint, ...]:
    text = files(__package__).joinpath("hints.yaml").read_text(encoding="utf-8")
    return TypeAdapter(tuple[Hint, ...]).validate_python(YAML(typ="safe").load(text))


def find_suspects(state: State, trial: Trial) -> Suspects | None:
    """The settings that the engine's error points to, or else the trial's only new setting. Otherwise None."""
    error = log_evidence(trial)
    changed = state.changes(trial.settings)
    if suspects := _suspects_from_hints(state, trial, error):
        return suspects
    if _UNKNOWN_FLAG.search(error):
        for key, value in changed.items():
            if mentions(state, error, key):
                return Suspects({key: value}, unknown=(key,))
    new = new_settings(state, trial)
    if "invalid_config" in trial.broken_rules and (named := _named_settings(state, trial, error)):
        return Suspects(named)
    if len(new) != 1:
        return None
    if not trial.broken_rules & _RESOURCE_RULES:
        return Suspects(new, named_by_engine=False)
    # All the settings together use up memory and latency, so the new one may fit with other settings.
    too_large = tuple(key for key, value in new.items() if _is_above_original(state, key, value))
    return Suspects(changed, too_large=too_large, named_by_engine=False)


def sizes_left_to_blame(state: State) -> Iterator[tuple[Trial, Suspects]]:
    """Launches that ran short of memory or time, each with its likeliest cause, if that is a raised size.

    Of its settings that have never fitted, that is the one which was in the most such launches.
    """
    fitted = {setting for trial in state.trials if _fitted(trial) for setting in trial.settings.items()}
    failures = [trial for trial in state.trials if trial.blames_change and trial.broken_rules & _RESOURCE_RULES]
    counts = Counter(setting for failed in failures for setting in failed.settings.items())
    for failed in failures:
        left = state.changes(failed.settings).items() - fitted
        most = max((counts[setting] for setting in left), default=0)
        likeliest = {key: value for key, value in left if counts[key, value] == most}
        if len(likeliest) == 1 and all(_is_above_original(state, *setting) for setting in likeliest.items()):
            yield failed, Suspects(likeliest, too_large=tuple(likeliest), named_by_engine=False)


def _fitted(trial: Trial) -> bool:
    """A launch that harmed accuracy still shows that its settings fit."""
    return trial.verdict in ("sound", "harmful") and not trial.broken_rules & _RESOURCE_RULES


def log_evidence(trial: Trial) -> str:
    """The lines of the server's log on which the trial's diagnosis rests."""
    diagnosis = trial.review.diagnosis if trial.review else None
    return "\n".join(diagnosis.evidence) if diagnosis else ""


def _suspects_from_hints(state: State, trial: Trial, error: str) -> Suspects | None:
    effective = state.effective(trial.settings)
    changed = state.changes(trial.settings)
    for hint in _hints():
        keys = (*hint.too_large, *hint.too_small, *hint.involved)
        match = re.search(hint.match, error, re.IGNORECASE)
        if not match or changed.keys().isdisjoint(keys):
            continue
        settings = {key: effective[key] for key in keys if key in effective}
        if "out_of_memory" in trial.broken_rules:
            settings = changed | settings
        return Suspects(
            settings,
            too_large=tuple(key for key in hint.too_large if key in changed),
            too_small=tuple(key for key in hint.too_small if key in changed),
            maximum=match.groupdict().get("maximum"),
            needs=hint.needs,
        )
    return None


def _named_settings(state: State, trial: Trial, error: str) -> Settings:
    """The settings that a refusal names, if a new one is among them and they can be the whole conflict."""
    named = {key: value for key, value in state.effective(trial.settings).items() if mentions(state, error, key)}
    if named.keys().isdisjoint(new_settings(state, trial)):
        return {}
    # A setting that is named alone may conflict with another change, which the engine describes only in words.
    is_only_change = len(state.changes(trial.settings)) == 1
    return named if len(named) > 1 or is_only_change else {}


def new_settings(state: State, trial: Trial) -> Settings:
    """The trial's changes that no earlier launch has passed every check with."""
    passed: set[tuple[str, Value]] = set()
    for earlier in state.trials[: trial.id]:
        if _passed_same_checks(earlier, trial):
            passed.update(earlier.settings.items())
    return {key: value for key, value in state.changes(trial.settings).items() if (key, value) not in passed}


def _passed_same_checks(earlier: Trial, trial: Trial) -> bool:
    """An earlier launch clears its settings only if it ran the checks that `trial` may have failed."""
    probed = is_sound_measurement(earlier) and earlier.measurement is not None and earlier.measurement.probe is not None
    return probed and (earlier.order.thorough or not trial.broken_rules & {"task", "sweep", "soak"})


def _is_above_original(state: State, key: str, value: Value) -> bool:
    amount = as_number(value)
    original = as_number(state.effective({}).get(key))
    return amount is not None and original is not None and amount > original


def mentions(state: State, text: str, key: str) -> bool:
    """Whether the text names a setting: by any of its flags, or as the `snake_case` field that a long flag becomes."""
    if key.startswith(PREPARE):
        return False
    names = {key.removeprefix(ENV)}
    flag = state.survey.flag(key) if state.survey else None
    if flag:
        names.update(flag.names)
    long_names = [name.removeprefix("--") for name in names if name.startswith("--")]
    names.update(name.replace("-", "_") for name in long_names if "-" in name)
    return any(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text) for name in names)
