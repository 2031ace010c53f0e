"""What became of the changes: those that were kept, refused, offered at a cost in accuracy, or not tried."""

import math
from collections.abc import Iterator

from arbor_cli.view import accuracy
from arbor_cli.view.effects import MAX_UNTRIED_SHOWN, setting_effects, untried_settings
from arbor_schemas.analysis import patches
from arbor_schemas.events import ResultProposed
from arbor_schemas.settings import Settings, describe
from arbor_schemas.state import Node, State
from arbor_schemas.views import frontier, summary

_OUTCOME_BY_LESSON = {"crash": "crashed", "harm": "reverted"}  # of the nodes that have the lesson's setting
_MAX_NO_GAIN_SHOWN = 5


def kept_section(state: State, result: ResultProposed) -> Iterator[str]:
    handed_back = state.nodes[result.node].settings
    if effects := setting_effects(state):
        where = " in the main command" if result.ceded_loads else ""
        yield f"Kept{where}, with the effect of each setting (95% interval):"
        width = max(len(effect.setting) for effect in effects)
        for effect in effects:
            details = ", ".join(filter(None, (effect.figure, effect.remark)))
            yield f"  {effect.setting:{width}}  {details}"
    elif handed_back:
        yield "Kept:"
        yield from (f"  {describe({key: value})}" for key, value in handed_back.items())
    if unproved := _without(state.nodes[state.baseline].settings, handed_back):
        yield "Kept during the search, but not in the result:"
        yield from (f"  {describe({key: value})}" for key, value in unproved.items())


def rejected_section(state: State) -> Iterator[str]:
    """Every node that did harm, and the first few that only brought no gain."""
    refused, no_gain = _rejected_nodes(state)
    if refused:
        yield "Refused:"
        yield from _refusal_lines(state, refused)
    if task_lines := list(_unusable_task_lines(state)):
        yield "Specialists' tasks that gave no usable change:"
        yield from task_lines
    if setting_lines := list(_rejected_setting_lines(state)):
        yield "Suggested, but not tried:"
        yield from setting_lines
    if no_gain:
        yield "Tried and left out:"
        yield from (_node_line(state, node) for node in no_gain[:_MAX_NO_GAIN_SHOWN])
    if len(no_gain) > _MAX_NO_GAIN_SHOWN:
        yield f"  and {len(no_gain) - _MAX_NO_GAIN_SHOWN} more; see: arbor tree {state.id}"


def _unusable_task_lines(state: State) -> Iterator[str]:
    for task in state.tasks:
        if failure := patches.loss(state, task) or patches.conflict(state, task):
            yield f"  task {task.id}: {failure}"
        elif task.refusal or (task.finished and (task.finished.escalation or task.finished.error)):
            yield f"  task {task.id}: {task.status_text}"
        elif task.cancelled and task.patch:
            yield f"  task {task.id}: its patch was handed in, but its checks were cancelled: {task.cancelled}"
        elif task.passed and not any(task.key in trial.settings for trial in state.trials):
            yield f"  task {task.id}: its patch passed its gates, but the campaign ended before it could be launched"
        elif task.passed and task.key not in state.nodes[state.baseline].settings:
            difference = patches.measured_difference(state, task)
            measured = f": {math.exp(difference.gain):.2f}x in unpaired launches, drift included" if difference else ""
            yield f"  task {task.id}: its patch was left out, since no gain was proved{measured}"


def _rejected_setting_lines(state: State) -> Iterator[str]:
    for task in state.tasks:
        rejected = task.finished.rejected if task.finished else {}
        yield from (f"  {name}, from task {task.id}: {reason}" for name, reason in rejected.items())


def _rejected_nodes(state: State) -> tuple[list[Node], list[Node]]:
    """The nodes that crashed, did harm or were vetoed; and those that were reverted only for lack of gain."""
    at_fault = {trial.order.node for trial in state.trials if trial.blames_change}
    vetoed = {comparison.node for comparison in state.comparisons if comparison.refused}
    handed_back = [segment.settings for segment in frontier.segments(state) if segment.kind == "part"]
    refused = []
    no_gain = []
    for node in state.nodes:
        if node.settings in handed_back:  # it lost over the whole curve, and was then proved on a part of it
            continue
        if node.outcome == "reverted" and node.id not in at_fault and node.id not in vetoed:
            if node.settings != _kept(state):  # or else another node with the same settings was kept
                no_gain.append(node)
        elif node.outcome in ("reverted", "crashed", "rolled_back"):
            refused.append(node)
    return refused, no_gain


def _refusal_lines(state: State, refused: list[Node]) -> Iterator[str]:
    """A setting that is known to cause a failure is named once, in place of every node that failed because of it."""
    explained = set()
    for lesson in state.lessons or ():
        if lesson.kind in _OUTCOME_BY_LESSON and (lesson.key, lesson.value) not in _kept(state).items():
            explained.add((lesson.key, lesson.value, _OUTCOME_BY_LESSON[lesson.kind]))
            yield f"  {describe({lesson.key: lesson.value})}: {lesson.reason}"
    for node in refused:
        if not any((key, value, node.outcome) in explained for key, value in node.settings.items()):
            yield _node_line(state, node)


def _node_line(state: State, node: Node) -> str:
    now_passes = any(
        trial.rejudged and trial.verdict == "sound" for trial in state.trials if trial.order.node == node.id
    )
    return f"  {against_kept(state, node)}: {node.reason}{' (before you raised the limit)' if now_passes else ''}"


def against_kept(state: State, node: Node) -> str:
    """Names a node that was left out by how it differs from what was kept, so that no kept setting seems at fault."""
    kept = _kept(state)
    own = _without(node.settings, kept)
    shared = _without(node.settings, own)
    if not shared or node.change is None:
        return node.title
    if own:
        return f"{describe(own)} (together with the kept {describe(shared)})"
    if missing := _without(kept, shared):
        return f"{describe(shared)} alone (it is kept together with {describe(missing)})"
    return f"{describe(shared)} at first (it was measured again later, and kept)"


def _kept(state: State) -> Settings:
    return state.nodes[state.baseline].settings | state.nodes[summary.best_node(state)].settings


def _without(settings: Settings, others: Settings) -> Settings:
    return {key: value for key, value in settings.items() if (key, value) not in others.items()}


def offers_section(state: State) -> Iterator[str]:
    if lines := accuracy.offer_lines(state):
        yield "Faster, if you accept less accuracy:"
        yield from (f"  {line}" for line in lines)


def untried_section(state: State) -> Iterator[str]:
    untried = untried_settings(state)
    if untried:
        yield f"Listed, but not tried: {', '.join(untried[:MAX_UNTRIED_SHOWN])}"
    if len(untried) > MAX_UNTRIED_SHOWN:
        yield f"  and {len(untried) - MAX_UNTRIED_SHOWN} more; see: arbor status {state.id} --json"
