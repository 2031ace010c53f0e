"""A state in plain values, for `--json`, the terminal and the SQL tables."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal, TypedDict

from arbor_schemas import build_commands
from arbor_schemas.analysis import faults
from arbor_schemas.analysis.evidence import calibrations, launches_of, log_score, reduced_request_count
from arbor_schemas.analysis.limits import lacks_capacity
from arbor_schemas.events import Gain, KeepProposed
from arbor_schemas.lessons import Lesson
from arbor_schemas.measurements import Command
from arbor_schemas.settings import Change, Settings, describe
from arbor_schemas.state import ROOT, Node, Outcome, State, Trial
from arbor_schemas.views.handed_back import as_written, without_host

Status = Literal["running", "paused", "interrupted", "finished", "failed"]


class NodeRow(TypedDict):
    id: int
    parent: int | None
    outcome: Outcome
    title: str
    reason: str
    ratio: float | None  # against the original, by screening: a hint, not evidence
    launches: int
    change: Change | None
    settings: Settings


def summary(state: State, now: float | None, patch: str | None = None) -> dict[str, Any]:
    """The campaign's progress and result.

    `now` is None while nothing runs the campaign, whose clock then stands still. `patch` is the best node's patch.
    """
    result = state.result
    gain = headline_gain(state)
    command = best_command(state)
    settings = state.nodes[best_node(state)].settings
    outcomes = Counter(node.outcome for node in state.nodes)
    return {
        "campaign": state.id,
        "name": state.spec.name,
        "status": status(state, running=now is not None),
        "waiting_for": None if now is None else waiting_for(state),
        "stop_reason": result and result.stop_reason,
        "message": _message(state),
        "seconds": state.elapsed if now is None else state.seconds_spent(now),
        "launches": state.launches,
        "llm_tokens": state.tokens,
        "llm_dollars": llm_dollars(state),
        "llm_dollars_estimated": is_spend_estimated(state),
        "gain": gain.model_dump() if gain else None,
        "effects": [_effect_row(effect) for effect in effects(state)],
        "untried": {key: list(values) for key, values in result.untried.items()} if result else {},
        "rejected_settings": _rejected_settings(state),
        "lighter_load": reduced_request_count(state),
        "best": {
            "node": best_node(state),
            "command": list(command.words),
            "env": command.env,
            "cwd": state.spec.serve.cwd,
            "patch": patch,
            "source": state.spec.serve.source,
            "build": build_commands.commands(state.spec.serve, settings),
        },
        "counts": {outcome: outcomes[outcome] for outcome in ("kept", "reverted", "crashed", "rolled_back", "open")},
    }


def llm_dollars(state: State) -> float | None:
    """What language models have cost, reservations included. None if calls were made and the log prices none."""
    if state.calls and all(call.microdollars is None for call in state.calls.values()):
        return None
    return state.microdollars / 10**6


def is_spend_estimated(state: State) -> bool:
    """Whether `llm_dollars` rests on an assumed price, or on a call whose real cost is not known."""
    calls = state.calls.values()
    return any(call.record is None or call.record.estimated or call.microdollars is None for call in calls)


def _rejected_settings(state: State) -> list[dict[str, Any]]:
    return [
        {"task": task.id, "setting": name, "reason": reason}
        for task in state.tasks
        if task.finished
        for name, reason in task.finished.rejected.items()
    ]


def _message(state: State) -> str:
    if state.result:
        return state.result.message
    return state.paused.reason if state.paused else ""


def _effect_row(effect: Lesson) -> dict[str, Any]:
    return {"key": effect.key, "value": effect.value, "finding": effect.kind, **effect_ratios(effect)}


def status(state: State, running: bool) -> Status:
    if state.result:
        return "failed" if state.result.stop_reason == "failed" else "finished"
    if state.paused:
        return "paused"
    return "running" if running else "interrupted"


def best_node(state: State) -> int:
    return state.result.node if state.result else state.baseline


def best_command(state: State) -> Command:
    """The best node's command as it was last launched, since only a profiler knows how settings are spelt."""
    node = state.nodes[best_node(state)]
    for trial in state.trials[::-1]:
        is_best = trial.settings == node.settings and trial.order.node == node.id
        if is_best and trial.measurement and trial.measurement.command:
            return without_host(state, trial.measurement.command)
    return as_written(state.spec.serve)


def effects(state: State) -> list[Lesson]:
    """The effects of the settings that are handed back. An effect without an interval is not shown."""
    claimed = state.result.effects if state.result and not ratios_mislead(state) else ()
    return [lesson for lesson in claimed if lesson.low is not None and lesson.high is not None]


def lessons(state: State) -> list[Lesson]:
    """The campaign's lessons, corrected by its result.

    The result's effects replace earlier estimates. If no gain was proved, no setting is known to give one.
    """
    distilled = state.lessons or ()
    if state.result and state.result.node == ROOT:
        return [_without_gain(lesson) for lesson in distilled]
    final = {(effect.key, effect.value): effect for effect in effects(state)}
    return [final.get((lesson.key, lesson.value), lesson) for lesson in distilled]


def _without_gain(lesson: Lesson) -> Lesson:
    return lesson.model_copy(update={"kind": "unclear"}) if lesson.kind == "gain" else lesson


def effect_ratios(lesson: Lesson) -> dict[str, float | None]:
    """The lesson's effect and interval as ratios instead of logs. A crash or a harm has none."""
    logs = {"ratio": lesson.gain, "low": lesson.low, "high": lesson.high}
    if lesson.kind in ("crash", "harm"):
        return dict.fromkeys(logs)
    return {name: None if log is None else math.exp(log) for name, log in logs.items()}


def ratios_mislead(state: State) -> bool:
    """Whether the original missed the limits at every load. Its score then only guides the search."""
    return state.spec.goal.metric == "capacity" and lacks_capacity(state, launches_of(state, {}))


def headline_gain(state: State) -> Gain | None:
    return state.result.gain if state.result and not ratios_mislead(state) else None


def retested_task_scores(state: State, settings: Settings) -> list[float]:
    """Task scores under the limit that the Critic took for bad luck, and had measured again."""
    scores = []
    for trial in state.trials:
        retested = trial.settings == settings and trial.verdict == "faulty" and "task" in trial.broken_rules
        if retested and trial.measurement and trial.measurement.task:
            scores.append(trial.measurement.task.score)
    return scores


def gain_so_far(state: State) -> float:
    """The product of the confirmed gains of the standing keeps. Only the final comparison gives a headline."""
    gains = {}
    for proposal in state.proposals:
        if proposal.status == "approved" and isinstance(proposal.event, KeepProposed):
            node = state.comparisons[proposal.event.comparison].node
            gains[node] = proposal.event.gain.ratio
    return math.prod(gains[node] for node in state.keeps)


def waiting_for(state: State) -> str | None:
    """The words that follow "Waiting for". None once the campaign has ended."""
    if state.result:
        return None
    if state.paused:
        return "a person"
    if state.open_proposal:
        return "the Critic to vote"
    for trial in state.pending:
        if trial.measurement:
            return f"the Critic to review {describe_trial(state, trial)}"
    if state.surveyed is None or (state.pending and not state.offered):
        return _missing_profiler(state)
    if state.pending:
        return _pending_trials(state) + _device_shortage(state)
    for node in state.open_nodes:
        if node.change is None:
            return f"a specialist to build #{node.id} {node.title}"
    for task in state.tasks:
        if task.open:
            return f"{task.opened.specialist} to finish task {task.id}"
        if task.awaits_checks:
            return f"the checks on task {task.id}'s patch"
    return (
        "the Orchestrator to decide"
        if state.offers or state.started.mode != "tune"
        else "a specialist to offer actions"
    )


def _pending_trials(state: State) -> str:
    first, *others = state.pending
    step = "the profiler to measure" if f"trial/{first.id}" in state.claims else "a profiler to take"
    more = f", and {len(others)} more" if others else ""
    return f"{step} {describe_trial(state, first)}{more}"


def _device_shortage(state: State) -> str:
    if quarantined := sorted(faults.quarantined_devices(state)):
        return f"; launches keep failing on {', '.join(quarantined)}: fix the device, then restart its profiler"
    if any(profiler.offer.gpus for profiler in state.profilers.values()):
        return ""  # each offer lists its occupied GPUs
    largest_offer = max(len(profiler.offer.devices) for profiler in state.profilers.values())
    at_start = state.survey.hardware.devices if state.survey else 0
    if largest_offer < at_start:
        return f"; no host has more than {largest_offer} of the {at_start} devices that the campaign began with"
    return ""


def _missing_profiler(state: State) -> str:
    hardware = state.survey.hardware.name if state.survey else state.spec.serve.hardware
    wanted = f"a profiler with {hardware}" if hardware else "a profiler"
    blocked = [profiler for profiler in state.profilers.values() if profiler.offer.obstacle]
    if busy := [profiler for profiler in blocked if profiler.offer.gpus]:
        return f"idle GPUs ({busy[0].offer.obstacle})"
    if blocked:
        obstacles = sorted({f"{profiler.name}: {profiler.offer.obstacle}" for profiler in blocked})
        return f"{wanted} that can serve it ({'; '.join(obstacles)})"
    return f"{wanted} to join" if state.survey else f"{wanted} to survey its host"


def describe_trial(state: State, trial: Trial) -> str:
    """A trial in a few words, such as `trial 4 (screen #2 --parallel 8)`."""
    node = state.nodes[trial.order.node]
    title = node.title if trial.order.purpose == "screen" else describe(trial.settings)
    return f"trial {trial.id} ({trial.order.purpose} #{node.id} {title or 'original'})"


def node_rows(state: State) -> list[NodeRow]:
    original = calibrations(state)
    trials = defaultdict[int, list[Trial]](list)  # by node
    for trial in state.trials:
        trials[trial.order.node].append(trial)
    return [
        NodeRow(
            id=node.id,
            parent=node.parent,
            outcome=node.outcome,
            title=node.title,
            reason=node.reason,
            ratio=shown_ratio(state, original if node.id == ROOT else _screens(node, trials[node.id]), original),
            launches=sum(trial.measurement is not None for trial in trials[node.id]),
            change=node.change,
            settings=node.settings,
        )
        for node in state.nodes
    ]


def _screens(node: Node, trials: Sequence[Trial]) -> list[Trial]:
    """The node's timed screens. Harmful ones count, since their speed shows what was given up."""
    # A rollback above a node changes the node's settings, which outdates its earlier screens.
    screens = (trial for trial in trials if trial.order.purpose == "screen" and trial.settings == node.settings)
    return [
        trial for trial in screens if faults.server_answered(trial) and trial.measurement and trial.measurement.runs
    ]


def shown_ratio(state: State, trials: Sequence[Trial], against: Sequence[Trial]) -> float | None:
    """None where a launch on either side has no capacity."""
    return None if lacks_capacity(state, [*trials, *against]) else score_ratio(state, trials, against)


def score_ratio(state: State, trials: Sequence[Trial], against: Sequence[Trial]) -> float | None:
    """The ratio of the geometric mean scores of two sets of launches."""
    if not trials or not against:
        return None
    numerator = fmean(log_score(state, trial) for trial in trials)
    denominator = fmean(log_score(state, trial) for trial in against)
    return math.exp(numerator - denominator)
