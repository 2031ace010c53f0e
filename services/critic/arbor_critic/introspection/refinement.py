"""Second thoughts for an idea: it may never have taken effect, or a gentler form of it may work."""

import math
import re
from collections.abc import Iterator

from arbor_critic.root_cause.suspects import Suspects, mentions, suspects, untried
from arbor_schemas.actions import Action
from arbor_schemas.analysis.evidence import measured
from arbor_schemas.events import ActionsOffered
from arbor_schemas.settings import Settings, Value, number
from arbor_schemas.state import State, Trial

_SHRUGS = ("ignor", "no effect", "not supported", "unsupported", "not compatible", "unused", "not used")
_IGNORED = re.compile(
    r"\b(is|are|be|was|were|being) (ignored|unused|not used)\b|\bignoring\b|\b(has|have) no effect\b"
    r"|\b(not supported|unsupported|not compatible)\b.*\b(disabl|fall(ing|s)? ?back|forcing)",
    re.IGNORECASE,
)
_LONGEST = 400  # a longer line is an echo of all the arguments
_WORTH_A_STEP = 1.3  # between a value that works and one that does not


def inert(state: State, trial: Trial, log: str) -> dict[str, str]:
    """The new settings that did nothing, and how the log shows it."""
    if trial.order.purpose != "screen" or not log:
        return {}
    new = untried(state, trial)
    found = {key: line for line in _shrugs(log) for key in new if _subject(state, line, key)}
    for key, value in new.items():
        if (action := _action(state, key, value)) and action.sign and action.sign not in log:
            found.setdefault(key, f"the server never logged {action.sign!r}")
    for task in state.tasks:
        if task.key in new and task.finished and task.finished.sign not in log:
            found.setdefault(task.key, f"the server never logged {task.finished.sign!r}")
    return found


def _shrugs(log: str) -> Iterator[str]:
    lowered = log.lower()
    if any(word in lowered for word in _SHRUGS):
        lines = (line for line in log.splitlines() if len(line) <= _LONGEST)
        yield from (line.strip() for line in dict.fromkeys(lines) if _IGNORED.search(line))


def _subject(state: State, line: str, key: str) -> bool:
    """In "A is ignored without B", it is A that does nothing."""
    return mentions(state, re.split(r"\b(?:without|unless|when|because|since|with|use)\b", line)[0], key)


def refine(state: State, trial: Trial) -> Iterator[ActionsOffered]:
    known = {action.name for action in state.actions}
    ideas = _with_prerequisites(state, trial) if trial.verdict == "sound" else _gentler(state, trial)
    if actions := tuple(
        a for a in ideas if a.name not in known and not any(map(state.frozen, state.changes(a.settings)))
    ):
        yield ActionsOffered(source=f"review of trial {trial.id}", epoch=state.epoch, actions=actions)


def _with_prerequisites(state: State, trial: Trial) -> Iterator[Action]:
    assert trial.review is not None
    for key, finding in zip(trial.review.inert, trial.review.findings, strict=True):
        for needs in _named(state, trial, finding.detail.partition(": ")[2], but=key):
            yield _variant(state, key, trial.settings[key], needs=needs, why=finding.detail)


def _gentler(state: State, trial: Trial) -> Iterator[Action]:
    if not (trial.review and trial.condemned and (found := suspects(state, trial))):
        return
    why, new = f"after {trial.review.findings[0].detail}", untried(state, trial)
    said = "\n".join(trial.review.diagnosis.evidence) if trial.review.diagnosis else ""
    for key in (key for key in found.settings if key in new and key not in found.needs):
        if found.needs:
            yield _variant(state, key, new[key], needs=found.needs, why=why)
        elif value := _between(state, found, key):
            yield _variant(state, key, new[key], value=value, why=why)
        elif re.search(r"\b(requires?|needs?|only (works )?with|must be used with)\b", said):
            yield from (_variant(state, key, new[key], needs=n, why=why) for n in _named(state, trial, said, but=key))


def _between(state: State, found: Suspects, key: str) -> str | None:
    """Halfway, by ratio, from the nearest value that has worked."""
    if key in found.large and found.most:
        return found.most
    bad = number(found.settings[key])
    worked = {number(state.effective(t.settings).get(key)) for t in state.trials if measured(t)}
    if bad is None or key not in found.large + found.small:
        return None
    if key in found.large:
        good = max((n for n in worked if n and 0 < n < bad), default=bad / 4)
    else:
        good = min((n for n in worked if n and n > bad), default=bad * 4)
    whole, middle = str(found.settings[key]).isdigit(), math.sqrt(max(good * bad, 0))
    if not whole:
        return f"{middle:.2f}" if abs(good - bad) > 0.03 else None
    step = 2 ** max(0, int(middle).bit_length() - 2)  # engines like round sizes
    value = round(middle / step) * step
    far = max(good / bad, bad / good) > _WORTH_A_STEP
    return str(value) if far and min(good, bad) < value < max(good, bad) else None


def _named(state: State, trial: Trial, text: str, but: str) -> Iterator[Settings]:
    """The other settings that a message names, at each value on offer that this launch lacked."""
    effective = state.effective(trial.settings)
    switches = [f.names[0] for f in state.survey.flags if not f.takes_value] if state.survey else []
    options: list[tuple[str, Value]] = [(a.key, a.value) for a in state.actions] + [(name, True) for name in switches]
    for key, value in dict.fromkeys(options):
        if key != but and effective.get(key, False) != value and mentions(state, text, key):
            yield {key: value}


def _action(state: State, key: str, value: Value) -> Action | None:
    return next((action for action in state.actions if (action.key, action.value) == (key, value)), None)


def _variant(state: State, key: str, tried: Value, **changes: object) -> Action:
    action = _action(state, key, tried) or Action(key=key, value=tried, category=key)
    return action.model_copy(update=changes)
