"""How a campaign ended, or why it has not. The terminal, the report and `--json` all go by this."""

from typing import Literal

from arbor_schemas.analysis import evidence
from arbor_schemas.state import State
from arbor_schemas.tasks import Task
from arbor_schemas.views.accuracy import offers
from arbor_schemas.views.points import is_changed

Ending = Literal[
    "running",
    "interrupted",
    "paused",
    "failed_original",  # the user's own command, or a comparison's A, could not be measured
    "failed",  # for any other reason
    "measured",  # a `bench` or a `compare`
    "gain",
    "unproved",  # a change was kept, but the final comparison did not prove it, or was never made
    "refused_for_accuracy",  # no gain, but for one that cost too much accuracy
    "no_gain",
    "nothing_tried",
]

_STOP_CAUSES = {
    "converged": "nothing promising was left to try",
    "time": "too little time was left to try and confirm more",
    "launches": "too few launches were left to try and confirm more",
    "stopped": "it was stopped",
    "failed": "it failed",
}


def ending(state: State, running: bool = False) -> Ending:
    if state.result is None:
        if state.paused:
            return "paused"
        return "running" if running else "interrupted"
    if state.result.stop_reason == "failed":
        return "failed_original" if state.survey and not evidence.calibrations(state) else "failed"
    return _search_ending(state) if state.started.mode == "tune" else "measured"


def _search_ending(state: State) -> Ending:
    if is_changed(state):
        return "gain"
    if state.keeps:
        return "unproved"
    if offers(state):
        return "refused_for_accuracy"
    return "no_gain" if tried_count(state) else "nothing_tried"


def tried_count(state: State) -> int:
    """The configurations other than the original that were launched and judged."""
    return len({frozenset(trial.settings.items()) for trial in state.trials if trial.settings and trial.is_evidence})


def unfinished_tasks(state: State) -> list[Task]:
    """The specialists' tasks that more time might have turned into a measured change."""
    retried = {task.opened.retries for task in state.tasks}
    return [task for task in state.tasks if task.id not in retried and _was_cut_short(state, task)]


def _was_cut_short(state: State, task: Task) -> bool:
    if task.passed:
        return not any(task.key in trial.settings for trial in state.trials)
    if task.finished and task.finished.unfinished:
        return True
    return task.in_progress or bool(task.cancelled)


def stop_cause(state: State) -> str:
    """Why the search of a finished campaign ended, as a clause."""
    assert state.result
    reason = state.result.stop_reason
    if reason != "converged":
        return _STOP_CAUSES[reason]
    if tasks := unfinished_tasks(state):
        subject = f"task {tasks[0].id} was" if len(tasks) == 1 else f"{len(tasks)} tasks were"
        return f"the search ran out of settings, and {subject} cut short before a patch could be measured"
    return _STOP_CAUSES[reason] if tried_count(state) else "Arbor found nothing that it could try"
