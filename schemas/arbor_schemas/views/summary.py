"""A state in plain values, for `--json`, the terminal and the SQL tables."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal, TypedDict

from arbor_schemas import build_commands
from arbor_schemas.analysis import faults
from arbor_schemas.analysis.evidence import calibrations, launches_of, lighter_load, log_score, mean_latency
from arbor_schemas.events import KeepProposed
from arbor_schemas.lessons import Lesson
from arbor_schemas.measurements import Command
from arbor_schemas.settings import Change, Settings, describe
from arbor_schemas.spec import Latency
from arbor_schemas.state import ROOT, Node, Outcome, State, Trial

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
    """`now` is None while nothing runs the campaign: its clock then stands still. `patch` is the best node's."""
    result, command = state.result, best(state)
    outcomes = Counter(node.outcome for node in state.nodes)
    return {
        "campaign": state.id,
        "name": state.spec.name,
        "status": status(state, running=now is not None),
        "waiting_for": None if now is None else waiting_for(state),
        "stop_reason": result and result.stop_reason,
        "message": result.message if result else state.paused.reason if state.paused else "",
        "seconds": state.elapsed if now is None else state.spent(now),
        "launches": state.launches,
        "llm_tokens": state.tokens,
        "gain": result.gain.model_dump() if result and result.gain else None,
        "effects": [{"key": x.key, "value": x.value, "finding": x.kind, **ratios(x)} for x in effects(state)],
        "untried": {key: list(values) for key, values in result.untried.items()} if result else {},
        "lighter_load": lighter_load(state),
        "best": {
            "node": best_node(state),
            "command": list(command.words),
            "env": command.env,
            "cwd": state.spec.serve.cwd,
            "patch": patch,
            "source": state.spec.serve.source,
            "build": build_commands.commands(state.spec.serve, state.nodes[best_node(state)].settings),
        },
        "counts": {outcome: outcomes[outcome] for outcome in ("kept", "reverted", "crashed", "rolled_back", "open")},
    }


def status(state: State, running: bool) -> Status:
    if state.result:
        return "failed" if state.result.stop_reason == "failed" else "finished"
    if state.paused:
        return "paused"
    return "running" if running else "interrupted"


def best_node(state: State) -> int:
    return state.result.node if state.result else state.baseline


def best(state: State) -> Command:
    """The command that was measured, where there is one: only a profiler knows how settings are spelt."""
    node = state.nodes[best_node(state)]
    own = (t.measurement for t in state.trials[::-1] if (t.order.node, t.settings) == (node.id, node.settings))
    given = Command(words=state.spec.serve.command, env=state.spec.serve.env).at()
    return next((measurement.command for measurement in own if measurement and measurement.command), given)


def effects(state: State) -> list[Lesson]:
    """Of the settings that are handed back. A figure without an interval is no effect to show."""
    claimed = state.result.effects if state.result else ()
    return [lesson for lesson in claimed if lesson.low is not None and lesson.high is not None]


def lessons(state: State) -> list[Lesson]:
    """The result has the last word: its effects stand, and without a proved gain no setting is known to give one."""
    distilled = state.lessons or ()
    if state.result and state.result.node == ROOT:
        return [x.model_copy(update={"kind": "unclear"}) if x.kind == "gain" else x for x in distilled]
    standing = {(effect.key, effect.value): effect for effect in effects(state)}
    return [standing.get((lesson.key, lesson.value), lesson) for lesson in distilled]


def ratios(lesson: Lesson) -> dict[str, float | None]:
    """Its effect in the form of a gain, and not in logs. What crashed or did harm has none."""
    logs = {"ratio": lesson.gain, "low": lesson.low, "high": lesson.high}
    if lesson.kind in ("crash", "harm"):
        return dict.fromkeys(logs)
    return {name: None if log is None else math.exp(log) for name, log in logs.items()}


def broken_limits(state: State) -> dict[Latency, float]:
    """The latencies of the best configuration that are over their limits."""
    goal, trials = state.spec.goal, launches_of(state, state.nodes[best_node(state)].settings)
    means = {name: mean_latency(trials, name) for name in goal.limits if goal.metric != "goodput"}
    return {name: seconds for name, seconds in means.items() if seconds > goal.limits[name]}


def repeated_scores(state: State, settings: Settings) -> list[float]:
    """Task scores under the limit that the Critic took for bad luck."""
    unlucky = (t for t in state.trials if t.settings == settings and t.verdict == "faulty" and "task" in t.rules)
    return [t.measurement.task.score for t in unlucky if t.measurement and t.measurement.task]


def gain_so_far(state: State) -> float:
    """The confirmations of the standing keeps, multiplied. Only the final comparison is a headline."""
    approved = (proposal.event for proposal in state.proposals if proposal.status == "approved")
    gains = {state.comparisons[e.comparison].node: e.gain.ratio for e in approved if isinstance(e, KeepProposed)}
    return math.prod(gains[node] for node in state.keeps)


def waiting_for(state: State) -> str | None:
    if state.result:
        return None
    if state.paused:
        return "a person"
    if state.open_proposal:
        return "the Critic to vote"
    if trial := next((trial for trial in state.pending if trial.measurement), None):
        return f"the Critic to review {caption(state, trial)}"
    if state.surveyed is None or (state.pending and not state.offered):
        return _no_profiler(state)
    if state.pending:
        first, *others = state.pending
        verb = "the profiler to measure" if f"trial/{first.id}" in state.claims else "a profiler to take"
        return f"{verb} {caption(state, first)}" + (f", and {len(others)} more" if others else "") + _shortfall(state)
    if node := next((node for node in state.open_nodes if node.change is None), None):
        return f"a specialist to build #{node.id} {node.title}"
    if task := next((task for task in state.tasks if task.unsettled), None):
        return (
            f"{task.opened.specialist} to finish task {task.id}"
            if task.open
            else f"the checks on task {task.id}'s patch"
        )
    return "the Orchestrator to decide" if state.offers else "a specialist to offer actions"


def _shortfall(state: State) -> str:
    if sick := sorted(faults.benched(state)):
        return f"; launches keep failing on {', '.join(sick)}: mend that, and restart its profiler"
    most = max(len(profiler.offer.devices) for profiler in state.profilers.values())
    began = state.survey.hardware.devices if state.survey else 0
    return f"; no host has more than {most} of the {began} devices that the campaign began with" if most < began else ""


def _no_profiler(state: State) -> str:
    hardware = state.survey.hardware.name if state.survey else state.spec.serve.hardware
    obstacles = sorted({f"{p.name}: {p.offer.obstacle}" for p in state.profilers.values() if p.offer.obstacle})
    wanted = f"a profiler with {hardware}" if hardware else "a profiler"
    if obstacles:
        return f"{wanted} that can serve it ({'; '.join(obstacles)})"
    return f"{wanted} to {'join' if state.survey else 'survey its host'}"


def caption(state: State, trial: Trial) -> str:
    node = state.nodes[trial.order.node]
    what = node.title if trial.order.purpose == "screen" else describe(trial.settings) or "original"
    return f"trial {trial.id} ({trial.order.purpose} #{node.id} {what})"


def node_rows(state: State) -> list[NodeRow]:
    trials, original = defaultdict[int, list[Trial]](list), calibrations(state)
    for trial in state.trials:
        trials[trial.order.node].append(trial)
    return [
        NodeRow(
            id=node.id,
            parent=node.parent,
            outcome=node.outcome,
            title=node.title,
            reason=node.reason,
            ratio=ratio(state, original if node.id == ROOT else _screens(node, trials[node.id]), original),
            launches=sum(trial.measurement is not None for trial in trials[node.id]),
            change=node.change,
            settings=node.settings,
        )
        for node in state.nodes
    ]


def _screens(node: Node, trials: Sequence[Trial]) -> list[Trial]:
    """A harmful change has a speed too: it shows what was given up. A rollback above a node outdates its screens."""
    timed = (t for t in trials if t.settings == node.settings and t.measurement and t.measurement.runs)
    return [trial for trial in timed if trial.order.purpose == "screen" and trial.verdict in ("sound", "harmful")]


def ratio(state: State, trials: Sequence[Trial], against: Sequence[Trial]) -> float | None:
    if not trials or not against:
        return None
    return math.exp(fmean(log_score(state, t) for t in trials) - fmean(log_score(state, t) for t in against))
