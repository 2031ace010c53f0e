"""Turns what a model or a specialist suggests into actions. Only what is safe to launch gets through."""

import re
from collections.abc import Iterator

from arbor_schemas.actions import Action
from arbor_schemas.settings import BUILD, ENV, PATCH, Value
from arbor_schemas.state import State
from arbor_schemas.tasks import Task

_SAFE_VALUE = re.compile(r"[\w+-][\w.,+-]{0,63}")  # no path, no address, no reference to a secret

# Flags that choose what a server loads, runs or listens on.
_UNSAFE_FLAG = re.compile(
    r"host|port|key|token$|file|path|dir|url|repo|model$|log|trust|plugin|middleware|class|cls|rpc"
)

_SETTING_SPEEDUP = 0.05
_PATCH_SPEEDUP = 0.15  # unless a micro-benchmark shows more
_PATCH_RISK = 0.2  # of a crash, and likewise of a loss of accuracy


def is_safe_to_launch(state: State, key: str, value: Value) -> bool:
    if state.survey is None or state.is_frozen(key, value):
        return False
    if models := _models_on_offer(state, key):
        return value in models
    is_switch = isinstance(value, bool)
    if not is_switch and not _SAFE_VALUE.fullmatch(str(value)):
        return False
    if _is_playbook_key(state, key):
        return True
    if key.startswith((ENV, BUILD)):
        # A variable or a build option can make a server run any code, so these need the sandbox, as patches do.
        name = key.partition(":")[2]
        return state.patchable and re.fullmatch(r"\w+", name) is not None
    flag = state.survey.flag(key)
    return flag is not None and flag.takes_value != is_switch and not _UNSAFE_FLAG.search(key)


def suggested_actions(state: State) -> Iterator[Action]:
    """The actions from finished tasks: a patch that passed its gates, or else each suggested setting."""
    for task in state.tasks:
        if not task.finished or not state.survey:
            continue
        suggested = {state.survey.canonical(key): value for key, value in task.finished.settings.items()}
        safe = {key: value for key, value in suggested.items() if is_safe_to_launch(state, key, value)}
        if task.passed:
            built_on = {key: value for key, value in task.settings.items() if key.startswith((PATCH, BUILD))}
            yield _patch_action(task).model_copy(update={"needs": built_on | safe})
        elif not task.finished.patch:
            for key, value in safe.items():
                yield _task_action(task, key, value, speedup=_SETTING_SPEEDUP)


def _models_on_offer(state: State, key: str) -> set[Value]:
    """The models that the user named for this setting. It takes no others, since a model can bring its own code."""
    named = {*state.spec.serve.checkpoints, *state.spec.serve.draft_models}
    return {action.value for action in state.actions if action.key == key and action.value in named}


def _is_playbook_key(state: State, key: str) -> bool:
    playbook_offers = (offer for offer in state.offers if offer.source == "playbook")
    return any(action.key == key for offer in playbook_offers for action in offer.actions)


def _patch_action(task: Task) -> Action:
    speedup = _PATCH_SPEEDUP
    if task.gated and task.gated.speedup:
        diluted = min(task.gated.speedup - 1, 1) / 2  # the rest of the server dilutes a micro-benchmark's gain
        speedup = max(speedup, diluted)
    return _task_action(task, task.key, True, speedup=speedup, crash_risk=_PATCH_RISK, accuracy_risk=_PATCH_RISK)


def _task_action(task: Task, key: str, value: Value, **priors: float) -> Action:
    assert task.finished
    fields = {
        "key": key,
        "value": value,
        "category": f"task {task.id}",
        "domain": task.opened.domain,
        "why": task.finished.summary[:300],
        "sign": task.finished.sign,
    }
    return Action.model_validate(fields | priors)
