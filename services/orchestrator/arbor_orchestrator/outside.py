"""What a model or an outside specialist proposes, as actions. Only what is safe to launch gets through."""

import re
from collections.abc import Iterator

from arbor_schemas.actions import Action
from arbor_schemas.settings import BUILD, ENV, PATCH, Value
from arbor_schemas.state import State
from arbor_schemas.tasks import Task

_WORD = re.compile(r"[\w+-][\w.,+-]{0,63}")  # no path, no address, no reference to a secret
_WIRING = re.compile(r"host|port|key|token$|file|path|dir|url|repo|model$|log|trust|plugin|middleware|class|cls|rpc")
_PATCH_RISK = 0.2  # of a crash, and of a refusal
_PATCH_SPEEDUP = 0.15  # where there is no micro-benchmark


def admissible(state: State, key: str, value: Value) -> bool:
    """A variable or a build option can make a server run any code, so those need the sandbox."""
    survey = state.survey
    if survey is None or state.frozen(key) or not (isinstance(value, bool) or _WORD.fullmatch(value)):
        return False
    if any(action.key == key for offer in state.offers if offer.source == "playbook" for action in offer.actions):
        return True
    if key.startswith((ENV, BUILD)):
        return state.patchable and re.fullmatch(r"\w+", key.partition(":")[2]) is not None
    flag = survey.flag(key)
    return flag is not None and flag.takes_value != isinstance(value, bool) and not _WIRING.search(key)


def proposed(state: State) -> Iterator[Action]:
    for task in state.tasks:
        if task.finished and state.survey:
            settings = {state.survey.canonical(key): value for key, value in task.finished.settings.items()}
            settings = {key: value for key, value in settings.items() if admissible(state, key, value)}
            if task.passed:
                base = {key: value for key, value in task.settings.items() if key.startswith((PATCH, BUILD))}
                yield _patch(task).model_copy(update={"needs": base | settings})
            elif not task.finished.patch:
                yield from (_action(task, key, value, speedup=0.05) for key, value in settings.items())


def _patch(task: Task) -> Action:
    """A micro-benchmark's gain is diluted by the rest of the server."""
    measured = task.gated and task.gated.speedup
    speedup = max(_PATCH_SPEEDUP, min(measured - 1, 1) / 2) if measured else _PATCH_SPEEDUP
    return _action(task, task.key, True, speedup=speedup, crash_risk=_PATCH_RISK, accuracy_risk=_PATCH_RISK)


def _action(task: Task, key: str, value: Value, **priors: float) -> Action:
    assert task.finished
    about = {"category": f"task {task.id}", "domain": task.opened.domain, "why": task.finished.summary[:300]}
    return Action.model_validate({"key": key, "value": value, "sign": task.finished.sign, **about, **priors})
