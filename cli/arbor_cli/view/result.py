"""The result of a campaign, in words. The report shows some of the same sentences."""

from collections.abc import Iterator
from pathlib import Path

from arbor_cli.campaign_file import required_secrets
from arbor_cli.view import accuracy, wording
from arbor_cli.view.effects import MAX_UNTRIED_SHOWN, setting_effects, untried_settings
from arbor_cli.view.shell import shell_line
from arbor_schemas import build_commands
from arbor_schemas.analysis import evidence
from arbor_schemas.events import ResultProposed
from arbor_schemas.settings import Settings, describe
from arbor_schemas.state import ROOT, Node, State
from arbor_schemas.views import answer, summary
from arbor_schemas.views.accuracy import accuracy_summary

_STOP_REASONS = {
    "converged": "nothing promising was left to try",
    "time": "too little time was left to try and confirm more",
    "launches": "too few launches were left to try and confirm more",
    "stopped": "it was stopped",
}
_OUTCOME_BY_LESSON = {"crash": "crashed", "harm": "reverted"}  # of the nodes that have the lesson's setting
_MAX_NO_GAIN_SHOWN = 5


def short_outcome(state: State) -> str:
    """For a list of campaigns."""
    result = state.result
    assert result
    if result.stop_reason == "failed":
        return ""
    if result.gain and result.node != ROOT:
        return f"{result.gain}{device_change_suffix(state, state.nodes[result.node].settings)}"
    return "no gain shown"


def result_lines(state: State, patch_file: Path | None = None) -> list[str]:
    result = state.result
    assert result
    if result.stop_reason == "failed":
        return failure_lines(state)
    sections = [
        _kept_section(state, result),
        _rejected_section(state),
        _offers_section(state),
        _untried_section(state),
        _gain_section(state, result),
        _build_section(state, patch_file),
        _command_section(state, result),
    ]
    lines = [why_it_ended(state)]
    for section in sections:
        if section_lines := list(section):
            lines += ["", *section_lines]
    return lines


def failure_lines(state: State) -> list[str]:
    assert state.result
    return [f"Campaign {state.id} ({state.spec.name}) failed. {state.result.message}", *last_failure_log(state)]


def last_failure_log(state: State) -> list[str]:
    measurements = [trial.measurement for trial in state.trials if trial.measurement]
    failures = [measurement.failure for measurement in measurements if measurement.failure]
    if not failures or not failures[-1].log_tail:
        return []
    return ["The server's log says:", *(f"  {line}" for line in failures[-1].log_tail)]


def why_it_ended(state: State) -> str:
    assert state.result
    spent = f"{wording.duration(state.elapsed)} and {wording.launches(state.launches)}"
    return f"Campaign {state.id} ({state.spec.name}) ended after {spent}: {_STOP_REASONS[state.result.stop_reason]}."


def metric_name(state: State) -> str:
    goal = state.spec.goal
    changes_devices = answer.device_change(state, state.nodes[state.baseline].settings) is not None
    return f"{goal.metric} per device" if changes_devices and wording.is_rate(goal) else goal.metric


def lighter_load_notice(state: State) -> str | None:
    requests = evidence.reduced_request_count(state)
    if requests is None:
        return None
    share = f"{requests} of the workload's {state.spec.workload.requests} requests"
    return (
        f"Measured on a lighter load, {share} in each launch: the original is too slow to run them all in the budget."
    )


def device_change_suffix(state: State, settings: Settings) -> str:
    """To follow any ratio of these settings to the original."""
    change = answer.device_change(state, settings)
    if change is None:
        return ""
    devices = f"on {wording.count(change.after, 'device')} instead of {change.before}"
    return f" {devices}: throughput {change.per_device:.2f}x per device, {change.per_replica:.2f}x per replica"


def device_change_notice(state: State) -> str | None:
    change = answer.device_change(state, state.nodes[summary.best_node(state)].settings)
    if change is None:
        return None
    replicas = (
        f"{wording.count(change.replicas, 'replica')}, on {wording.count(change.replicas * change.after, 'device')}"
    )
    return (
        f"The result takes {wording.count(change.after, 'device')} instead of {change.before}. One replica has "
        f"{change.per_replica:.2f}x the original's throughput, which is {change.per_device:.2f}x per device. "
        f"The original's load needs {replicas}."
    )


def soak_notice(state: State) -> str | None:
    """For how long the result has been run at a stretch."""
    node = summary.best_node(state)
    if node == ROOT:
        return None
    run = answer.sustained_run(state, state.nodes[node].settings)
    if run is None:
        return "It was not run under sustained load."
    cache = {
        True: ", which filled its KV cache",
        False: ", too short to fill its KV cache (raise workload.soak)",
        None: "",
    }[run.cache_filled]
    duration = wording.duration(max(1, run.seconds))
    against_original = f": {run.ratio:.2f}x the original's sustained throughput" if run.ratio else ""
    return f"It ran under load for {duration}{cache}, and kept {run.retention:.0%} of its speed{against_original}."


def missed_limits(state: State) -> Iterator[str]:
    for name, seconds in summary.broken_limits(state).items():
        limit = wording.milliseconds(state.spec.goal.limits[name])
        yield f"The {name} is {wording.milliseconds(seconds)}, which is over the limit of {limit}."


def secrets_reminder(state: State) -> str | None:
    names = sorted(required_secrets(state.spec))
    return f"Export {', '.join(names)} first: Arbor never stores secrets." if names else None


def _kept_section(state: State, result: ResultProposed) -> Iterator[str]:
    if effects := setting_effects(state):
        yield "Kept, with the effect of each setting (95% interval):"
        width = max(len(effect.setting) for effect in effects)
        for effect in effects:
            details = ", ".join(filter(None, (effect.figure, effect.remark)))
            yield f"  {effect.setting:{width}}  {details}"
    elif settings := state.nodes[state.baseline].settings:
        yield "Kept:" if result.node != ROOT else "Kept during the search, but not in the result:"
        for key, value in settings.items():
            yield f"  {describe({key: value})}"


def _rejected_section(state: State) -> Iterator[str]:
    """Every node that did harm, and the first few that only brought no gain."""
    refused, no_gain = _rejected_nodes(state)
    if refused:
        yield "Refused:"
        yield from _refusal_lines(state, refused)
    tasks = [task for task in state.tasks if task.refusal or (task.finished and task.finished.escalation)]
    if tasks:
        yield "Specialists' tasks that gave no usable change:"
        yield from (f"  task {task.id}: {task.status_text}" for task in tasks)
    if no_gain:
        yield "Tried and left out:"
        yield from map(_node_line, no_gain[:_MAX_NO_GAIN_SHOWN])
    if len(no_gain) > _MAX_NO_GAIN_SHOWN:
        yield f"  and {len(no_gain) - _MAX_NO_GAIN_SHOWN} more; see: arbor tree {state.id}"


def _rejected_nodes(state: State) -> tuple[list[Node], list[Node]]:
    """The nodes that crashed, did harm or were vetoed; and those that were reverted only for lack of gain."""
    at_fault = {trial.order.node for trial in state.trials if trial.blames_change}
    vetoed = {comparison.node for comparison in state.comparisons if comparison.refused}
    refused = []
    no_gain = []
    for node in state.nodes:
        if node.outcome == "reverted" and node.id not in at_fault and node.id not in vetoed:
            no_gain.append(node)
        elif node.outcome in ("reverted", "crashed", "rolled_back"):
            refused.append(node)
    return refused, no_gain


def _refusal_lines(state: State, refused: list[Node]) -> Iterator[str]:
    """A setting that is known to cause a failure is named once, in place of every node that failed because of it."""
    explained = set()
    for lesson in state.lessons or ():
        if lesson.kind in _OUTCOME_BY_LESSON:
            explained.add((lesson.key, lesson.value, _OUTCOME_BY_LESSON[lesson.kind]))
            yield f"  {describe({lesson.key: lesson.value})}: {lesson.reason}"
    for node in refused:
        if not any((key, value, node.outcome) in explained for key, value in node.settings.items()):
            yield _node_line(node)


def _node_line(node: Node) -> str:
    return f"  {node.title}: {node.reason}"


def _offers_section(state: State) -> Iterator[str]:
    if lines := accuracy.offer_lines(state):
        yield "Faster, if you accept less accuracy:"
        yield from (f"  {line}" for line in lines)


def _untried_section(state: State) -> Iterator[str]:
    untried = untried_settings(state)
    if untried:
        yield f"Listed, but not tried: {', '.join(untried[:MAX_UNTRIED_SHOWN])}"
    if len(untried) > MAX_UNTRIED_SHOWN:
        yield f"  and {len(untried) - MAX_UNTRIED_SHOWN} more; see: arbor status {state.id} --json"


def _gain_section(state: State, result: ResultProposed) -> Iterator[str]:
    if result.node == ROOT:
        yield f"No gain was shown, so the result is your original command. {result.message}".strip()
    if gain := result.gain:
        assert result.comparison is not None
        label = "Measured" if result.node == ROOT else "Gain"
        pairs = wording.count(len(evidence.pairs(state, state.comparisons[result.comparison])), "pair")
        basis = f"95% interval {gain.low:.2f} to {gain.high:.2f}, from {pairs} of fresh launches"
        yield f"{label}: {gain.ratio:.2f}x the original in {metric_name(state)} ({basis})"
    yield from filter(None, [device_change_notice(state), lighter_load_notice(state), soak_notice(state)])
    could_not_tell = accuracy_summary(state)["reason"] == "original_varies"
    if result.node != ROOT or could_not_tell:
        yield accuracy.accuracy_line(state)
    yield from missed_limits(state)


def _build_section(state: State, patch_file: Path | None) -> Iterator[str]:
    serve = state.spec.serve
    settings = state.nodes[summary.best_node(state)].settings
    steps = build_commands.rebuild_commands(serve, settings, str(patch_file) if patch_file else None)
    if steps:
        yield "Arbor has not changed your source tree. To build the result, run:"
    for step in steps:
        yield f"  {shell_line(step, serve.source or '.')}"


def _command_section(state: State, result: ResultProposed) -> Iterator[str]:
    if reminder := secrets_reminder(state):
        yield reminder
    yield "Your command is unchanged:" if result.node == ROOT else "Serve with:"
    yield f"  {shell_line(summary.best_command(state), state.spec.serve.cwd)}"
