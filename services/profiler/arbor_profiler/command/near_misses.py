"""Names in `goal.frozen` that were probably meant for a flag. Such a slip would leave that flag free to change."""

from collections.abc import Collection
from difflib import SequenceMatcher

from arbor_schemas.settings import is_written_as
from arbor_schemas.spec import Spec
from arbor_schemas.survey import Survey

_MIN_SIMILARITY = 0.85
_MIN_LENGTH = 4  # most shorter names are one letter away from some flag


def names_to_check(spec: Spec) -> list[str]:
    """The frozen names that may be meant as flags, and that no knob vouches for."""
    names = [item.partition("=")[0] for item in spec.goal.frozen]
    knobs = {name for knob in spec.knobs for name in (knob.flag, knob.env, knob.build)}
    flags = [name for name in names if name.startswith("-") or (name.islower() and ":" not in name)]
    return [name for name in flags if name not in knobs and name not in spec.serve.env]


def first_near_miss(spec: Spec, survey: Survey) -> str | None:
    """A message for the first frozen name that is no flag, but is close to one."""
    real = {name for flag in survey.flags for name in flag.names + flag.negations}
    if not real:  # the command is then the only witness
        real = {word.partition("=")[0] for word in spec.serve.command if word.startswith("-")}
    real |= {knob.flag for knob in spec.knobs if knob.flag}
    for name in names_to_check(spec):
        stem, dot, field = name.partition(".")
        if name in real or stem in real or survey.flag(name):
            continue
        if guess := _closest(stem, real):
            return f"{name} is not a flag of this server, so it would freeze nothing; did you mean {guess}{dot}{field}?"
    return _first_unknown_value(spec, survey)


def _first_unknown_value(spec: Spec, survey: Survey) -> str | None:
    for item in spec.goal.frozen:
        name, _, value = item.partition("=")
        flag = survey.flag(name)
        if value and flag and flag.choices and not any(is_written_as(choice, value) for choice in flag.choices):
            return f"{name} has no value {value}, so {item} would freeze nothing; choose from {', '.join(flag.choices)}"
    return None


def _closest(name: str, flags: Collection[str]) -> str | None:
    typed = _normalize(name)
    similarities = {flag: _similarity(typed, _normalize(flag)) for flag in sorted(flags)}
    best = max(similarities, key=similarities.__getitem__, default=None)
    if best and similarities[best] >= _MIN_SIMILARITY:
        return best
    completions = [flag for flag in flags if flag.startswith(name)]  # an engine may accept `--tp` for `--tp-size`
    return completions[0] if len(completions) == 1 and name.startswith("--") else None


def _similarity(typed: str, flag: str) -> float:
    if len(typed) < _MIN_LENGTH:
        return float(typed == flag)
    ratio = SequenceMatcher(None, typed, flag).ratio()
    has_swapped_letters = sorted(typed) == sorted(flag) and sum(map(str.__ne__, typed, flag)) == 2
    return max(ratio, _MIN_SIMILARITY) if has_swapped_letters else ratio


def _normalize(name: str) -> str:
    return name.lower().replace("_", "-").lstrip("-\N{EN DASH}\N{EM DASH}")
