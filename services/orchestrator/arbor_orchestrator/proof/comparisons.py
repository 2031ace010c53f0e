"""A paired comparison: fresh, interleaved launches of two nodes, in a number of pairs that is fixed beforehand.

Each launch of a pair is an arm. One arm runs the candidate, and the other the node that it is compared against.
"""

from collections import Counter
from typing import Any, Literal

from arbor_orchestrator.proof.planning import Cost
from arbor_orchestrator.turn import Turn
from arbor_schemas.analysis import evidence, faults
from arbor_schemas.events import ComparisonOpened, NodeClosed, StopReason, TrialOrdered
from arbor_schemas.settings import Settings
from arbor_schemas.state import Comparison, State, Trial

_MAX_INVALID_LAUNCHES = 4  # through no fault of the candidate, before a comparison is dropped
_NOTHING = Cost()


def open_comparison(
    state: State, purpose: Literal["confirm", "final"], node: int, pairs: int, reason: StopReason | None = None
) -> ComparisonOpened:
    number = len(state.comparisons)
    return ComparisonOpened(comparison=number, purpose=purpose, node=node, pairs=pairs, stop_reason=reason, method=2)


def is_current(state: State, comparison: Comparison) -> bool:
    """A comparison against an earlier baseline confirms nothing."""
    still_needed = comparison.purpose == "final" or state.nodes[comparison.node].outcome == "open"
    return still_needed and comparison.epoch == state.epoch


def next_launch(turn: Turn, comparison: Comparison, reserved: Cost = _NOTHING) -> TrialOrdered | None:
    """The speeds measured so far never bring a keep or a result forward, since optional stopping would bias it."""
    state = turn.state
    if comparison.refused or blamed_trial(state, comparison) or has_too_many_invalid_launches(state, comparison):
        return None
    if _pairs_begun(state, comparison) >= comparison.pairs:
        return None
    if _unpaired_arm(state, comparison):
        affordable = turn.affords(1 + reserved.launches, 0)
    else:
        # Half a pair shows nothing, so both arms must fit, beside the second arms of the pairs under way.
        arms = (state.nodes[comparison.node], state.nodes[comparison.against])
        pair_seconds = sum(turn.arm_seconds(node.settings) for node in arms)
        launches = 2 + len(pending_arms(state, comparison)) + reserved.launches
        affordable = turn.affords(launches, pair_seconds + reserved.seconds)
    return _order_next_arm(turn, comparison, reserved.seconds) if affordable else None


def pending_arms(state: State, comparison: Comparison) -> list[Trial]:
    """One for each pair under way, since a pair's second arm is ordered only after its first."""
    return [trial for trial in state.pending if trial.order.comparison == comparison.id]


def blamed_trial(state: State, comparison: Comparison) -> Trial | None:
    """A launch of the candidate whose failure the Critic has blamed on the candidate's settings."""
    for trial in _trials(state, comparison):
        if trial.order.node == comparison.node and faults.is_still_blamed(state, trial):
            return trial
    return None


def close_failed_node(trial: Trial) -> NodeClosed:
    if trial.verdict == "crashed":
        return NodeClosed(node=trial.order.node, outcome="crashed", reason=trial.problem_text)
    return NodeClosed(node=trial.order.node, outcome="reverted", reason=trial.problem_text)


def _order_next_arm(turn: Turn, comparison: Comparison, reserved_seconds: float) -> TrialOrdered:
    state = turn.state
    if first_arm := _unpaired_arm(state, comparison):
        node = comparison.against if first_arm.order.node == comparison.node else comparison.node
        same_prompts = {"seed": first_arm.order.seed}
    else:
        # Counterbalancing: the arms take turns at going first, so that drift favours neither.
        node = comparison.against if _pairs_begun(state, comparison) % 2 else comparison.node
        same_prompts = {}
    has_rival = state.started.rival is not None
    is_unchecked = node == comparison.node and (comparison.purpose == "confirm" or has_rival)
    check_accuracy = is_unchecked and not _has_accuracy_check(state, comparison)
    # A rival is any command, so the original's launches say nothing of how long it may take.
    timeout = None if has_rival else _arm_timeout(turn, state.nodes[node].settings, reserved_seconds)
    skips_soak = has_rival and not state.spec.workload.soak
    no_soak: dict[str, Any] = {"soak_seconds": None, "max_soak_seconds": None} if skips_soak else {}
    return turn.order_trial(
        node,
        comparison.purpose,
        timeout,
        comparison=comparison.id,
        probe=check_accuracy,
        thorough=check_accuracy,
        sweep=bool(state.spec.workload.sweep),
        **same_prompts,
        **no_soak,
    )


def _arm_timeout(turn: Turn, settings: Settings, reserved_seconds: float) -> float:
    """A launch that hangs must not use up the reserve. A pair's second arm still gets the time that it needs."""
    available = max(turn.seconds_left - reserved_seconds, turn.arm_seconds(settings))
    return min(turn.launch_timeout(turn.launch_seconds(settings)), available)


def _pairs_begun(state: State, comparison: Comparison) -> int:
    return len(evidence.pairs(state, comparison)) + len(pending_arms(state, comparison))


def has_too_many_invalid_launches(state: State, comparison: Comparison) -> bool:
    """Counted for each device, so that one host that fails or leaves does not end the other hosts' pairs."""
    invalid = [trial for trial in _trials(state, comparison) if trial.review and trial.review.verdict != "sound"]
    by_device = Counter(trial.devices for trial in invalid)
    return max(by_device.values(), default=0) > _MAX_INVALID_LAUNCHES


def _has_accuracy_check(state: State, comparison: Comparison) -> bool:
    """Whether a launch of the candidate has had its accuracy checked, or is about to."""
    return any(trial.order.probe and (trial.pending or trial.is_evidence) for trial in _trials(state, comparison))


def _unpaired_arm(state: State, comparison: Comparison) -> Trial | None:
    """A sound launch whose partner has yet to be ordered."""
    for trial in _trials(state, comparison):
        if trial.verdict == "sound" and not state.partner(trial):
            return trial
    return None


def _trials(state: State, comparison: Comparison) -> list[Trial]:
    return [state.trials[number] for number in comparison.trials]
