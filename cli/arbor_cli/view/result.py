"""The end of a campaign, in words."""

from collections.abc import Iterator
from pathlib import Path

from arbor_cli.campaign_file import required_secrets
from arbor_cli.view import effects
from arbor_cli.view.paste import shell_line
from arbor_cli.view.text import count, duration
from arbor_schemas import build_commands
from arbor_schemas.analysis import evidence
from arbor_schemas.events import ResultProposed
from arbor_schemas.settings import describe
from arbor_schemas.state import ROOT, Node, State
from arbor_schemas.views import summary

_ENDINGS = {
    "converged": "nothing promising was left to try",
    "time": "too little time was left to try and confirm more",
    "launches": "too few launches were left to try and confirm more",
    "stopped": "it was stopped",
}
_OUTCOMES = {"crash": "crashed", "harm": "reverted"}  # of a node, by the kind of its culprit's lesson
_MOST_LOSERS = 5
_MOST_UNTRIED = 12


def in_brief(result: ResultProposed) -> str:
    if result.stop_reason == "failed":
        return ""
    return str(result.gain) if result.gain and result.node != ROOT else "no gain shown"


def failure(state: State) -> list[str]:
    assert state.result
    failures = [t.measurement.failure for t in state.trials if t.measurement and t.measurement.failure]
    lines = failures[-1].log_tail if failures else ()
    tail = ["The server's log says:", *(f"  {line}" for line in lines)] if lines else []
    return [f"Campaign {state.id} ({state.spec.name}) failed. {state.result.message}", *tail]


def report(state: State, patch: Path | None = None) -> list[str]:
    result = state.result
    assert result
    if result.stop_reason == "failed":
        return failure(state)
    spent = f"{duration(state.elapsed)} and {count(state.launches, 'launch', 'launches')}"
    ending = f"Campaign {state.id} ({state.spec.name}) ended after {spent}: {_ENDINGS[result.stop_reason]}."
    label = "Your command is unchanged:" if result.node == ROOT else "Serve with:"
    command = [label, f"  {shell_line(summary.best(state), state.spec.serve.cwd)}"]
    if names := sorted(required_secrets(state.spec)):
        command.insert(0, f"Export {', '.join(names)} first: Arbor stores no such values.")
    sections = [
        list(_kept(state, result)),
        list(_refused(state)),
        list(_untried(state)),
        list(_verdict(state, result)),
        _build(state, patch),
        command,
    ]
    return [ending, *(line for section in sections if section for line in ("", *section))]


def _build(state: State, patch: Path | None) -> list[str]:
    serve, settings = state.spec.serve, state.nodes[summary.best_node(state)].settings
    steps = build_commands.for_user(serve, settings, str(patch) if patch else None)
    lines = [f"  {shell_line(step, serve.source or '.')}" for step in steps]
    return ["Your source is as you left it. First run:", *lines] if lines else []


def _verdict(state: State, result: ResultProposed) -> Iterator[str]:
    if result.node == ROOT:
        yield f"No gain was shown, so the original is handed back. {result.message}".strip()
    if gain := result.gain:
        assert result.comparison is not None
        label = "Measured" if result.node == ROOT else "Gain"
        pairs = count(len(evidence.pairs(state, state.comparisons[result.comparison])), "pair")
        bounds = f"95% interval {gain.low:.2f} to {gain.high:.2f}"
        basis = f"{bounds}, from {pairs} of fresh launches"
        yield f"{label}: {gain.ratio:.2f}x the original in {state.spec.goal.metric} ({basis})"
    yield from filter(None, [lighter_load(state)])
    for name, seconds in summary.broken_limits(state).items():
        yield f"Its {name} is {seconds:.3g}s, which misses your limit of {state.spec.goal.limits[name]:g}s"


def lighter_load(state: State) -> str | None:
    sent = evidence.lighter_load(state)
    if sent is None:
        return None
    share = f"{sent} of the workload's {state.spec.workload.requests} requests"
    return f"Measured on a lighter load, {share} in each launch: the original was too slow for the time allowed."


def _kept(state: State, result: ResultProposed) -> Iterator[str]:
    rows, settings = effects.effects(state), state.nodes[state.baseline].settings
    if rows:
        width = max(len(row.setting) for row in rows)
        yield "Kept, with the effect of each setting (95% interval):"
        yield from (f"  {row.setting:{width}}  {', '.join(filter(None, (row.figure, row.remark)))}" for row in rows)
    elif settings:
        yield "Kept:" if result.node != ROOT else "Kept during the search, but not handed back:"
        yield from (f"  {describe({key: value})}" for key, value in settings.items())


def _refused(state: State) -> Iterator[str]:
    """Everything that did harm, and the first few that merely did not pay."""
    blamed = {trial.order.node for trial in state.trials if trial.condemned}
    vetoed = {comparison.node for comparison in state.comparisons if comparison.refused}
    closed = [node for node in state.nodes if node.outcome in ("reverted", "crashed", "rolled_back")]
    losers = [node for node in closed if node.outcome == "reverted" and node.id not in blamed | vetoed]
    quiet = {node.id for node in losers}
    if refused := [node for node in closed if node.id not in quiet]:
        yield from ("Refused:", *_reasons(state, refused))
    if patches := [task for task in state.tasks if task.refusal or (task.finished and task.finished.escalation)]:
        yield from ("From specialists:", *(f"  task {task.id}: {task.fate}" for task in patches))
    if losers:
        yield from ("Tried and left out:", *map(_why, losers[:_MOST_LOSERS]))
    if len(losers) > _MOST_LOSERS:
        yield f"  and {len(losers) - _MOST_LOSERS} more; see: arbor tree {state.id}"


def _reasons(state: State, refused: list[Node]) -> Iterator[str]:
    """A value that is to blame is named once, in place of every configuration that failed by it."""
    culprits = [lesson for lesson in state.lessons or () if lesson.kind in _OUTCOMES]
    yield from (f"  {describe({lesson.key: lesson.value})}: {lesson.reason}" for lesson in culprits)
    explained = {(lesson.key, lesson.value, _OUTCOMES[lesson.kind]) for lesson in culprits}
    for node in refused:
        if not any((key, value, node.outcome) in explained for key, value in node.settings.items()):
            yield _why(node)


def _untried(state: State) -> Iterator[str]:
    names = effects.untried(state)
    if names:
        yield f"Listed, but not tried: {', '.join(names[:_MOST_UNTRIED])}"
    if len(names) > _MOST_UNTRIED:
        yield f"  and {len(names) - _MOST_UNTRIED} more; see: arbor status {state.id} --json"


def _why(node: Node) -> str:
    return f"  {node.title}: {node.reason}"
