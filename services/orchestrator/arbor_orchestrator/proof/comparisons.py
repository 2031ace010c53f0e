"""A comparison: fresh launches of two nodes in turn, in a number of pairs that was fixed beforehand."""

from collections import Counter
from typing import Literal

from arbor_orchestrator.turn import Turn
from arbor_schemas.analysis import evidence, faults
from arbor_schemas.events import ComparisonOpened, NodeClosed, StopReason, TrialOrdered
from arbor_schemas.state import Comparison, State, Trial

_SPOILED = 4  # launches that may go wrong, through no fault of the candidate, before a comparison is dropped


def begin(
    state: State, purpose: Literal["confirm", "final"], node: int, pairs: int, reason: StopReason | None = None
) -> ComparisonOpened:
    number = len(state.comparisons)
    return ComparisonOpened(comparison=number, purpose=purpose, node=node, pairs=pairs, stop_reason=reason, method=2)


def current(state: State, comparison: Comparison) -> bool:
    """What was measured against an older baseline confirms nothing."""
    wanted = comparison.purpose == "final" or state.nodes[comparison.node].outcome == "open"
    return wanted and comparison.epoch == state.epoch


def next_launch(turn: Turn, comparison: Comparison, held_back: int = 0) -> TrialOrdered | None:
    """Only the budget, never the readings, cuts a comparison short. `held_back` launches are for what follows it."""
    state, running = turn.state, under_way(turn.state, comparison)
    if comparison.refused or culprit(state, comparison) or _spoiled(state, comparison):
        return None
    if len(evidence.pairs(state, comparison)) + len(running) >= comparison.pairs:
        return None
    arm = _next_arm(turn, comparison)
    if _lone_arm(state, comparison):
        return arm if turn.affords(1 + held_back, 0) else None
    both = sum(turn.arm_seconds(state.nodes[node].settings) for node in (comparison.node, comparison.against))
    return arm if turn.affords(2 + len(running) + held_back, both) else None  # half a pair shows nothing


def culprit(state: State, comparison: Comparison) -> Trial | None:
    """A launch of the candidate that the Critic has blamed on the candidate."""
    own = (trial for number in comparison.trials if (trial := state.trials[number]).order.node == comparison.node)
    return next((trial for trial in own if faults.blamed(state, trial)), None)


def _spoiled(state: State, comparison: Comparison) -> bool:
    """On any one device, so that a host that goes wrong or leaves does not take the others' pairs with it."""
    trials = (state.trials[number] for number in comparison.trials)
    lost = Counter(trial.devices for trial in trials if trial.review and trial.review.verdict != "sound")
    return max(lost.values(), default=0) > _SPOILED


def close_for(trial: Trial) -> NodeClosed:
    return NodeClosed(
        node=trial.order.node, outcome="crashed" if trial.verdict == "crashed" else "reverted", reason=trial.fault
    )


def _next_arm(turn: Turn, comparison: Comparison) -> TrialOrdered:
    """The arms take turns at going first, so that drift favours neither."""
    state = turn.state
    if lone := _lone_arm(state, comparison):
        node = comparison.against if lone.order.node == comparison.node else comparison.node
        pairing = {"seed": lone.order.seed}
    else:
        begun = len(evidence.pairs(state, comparison)) + len(under_way(state, comparison))
        node, pairing = (comparison.against if begun % 2 else comparison.node), {}
    probe = comparison.purpose == "confirm" and node == comparison.node and not _probed(state, comparison)
    return turn.order(
        node,
        comparison.purpose,
        turn.patience(turn.launch_seconds(state.nodes[node].settings)),
        comparison=comparison.id,
        probe=probe,
        thorough=probe,
        sweep=bool(state.spec.workload.sweep),
        **pairing,
    )


def _probed(state: State, comparison: Comparison) -> bool:
    """A launch of the candidate has had its accuracy checked, or is having it."""
    trials = (state.trials[number] for number in comparison.trials)
    return any(trial.order.probe and (trial.pending or trial.stands) for trial in trials)


def under_way(state: State, comparison: Comparison) -> list[Trial]:
    """One for each pair that is being measured, since its second arm follows its first."""
    return [trial for trial in state.pending if trial.order.comparison == comparison.id]


def _lone_arm(state: State, comparison: Comparison) -> Trial | None:
    """A sound launch whose partner has yet to be ordered."""
    trials = (state.trials[number] for number in comparison.trials)
    return next((trial for trial in trials if trial.verdict == "sound" and not state.partner(trial)), None)
