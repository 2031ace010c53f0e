"""Confirmation: fresh launches of a node and the baseline in turn, until the interval decides."""

import math
from collections import Counter
from statistics import fmean

from arbor_orchestrator import planning
from arbor_orchestrator.planning import Outlook
from arbor_orchestrator.turn import WAIT, Decision, Turn
from arbor_schemas import evidence, faults
from arbor_schemas.events import ComparisonOpened, KeepProposed, NodeClosed, TrialOrdered
from arbor_schemas.evidence import LOOKS
from arbor_schemas.state import ROOT, Comparison, State, Trial

_SPOILED = 4  # launches that may go wrong, through no fault of the candidate, before a comparison is dropped
_HOPE = 1.5  # standard errors of luck that a confirmation may need, and still be begun


def begin(turn: Turn, outlook: Outlook) -> ComparisonOpened | None:
    """Open a confirmation, if the launches that are left could plausibly decide it."""
    state = turn.state
    looks = [pairs for pairs in LOOKS if _affordable(turn, outlook.node, pairs)]
    if not looks:
        return None
    bar = planning.confirm_bar(turn, outlook.noise, looks[-1], evidence.attempt(state))
    if outlook.over_baseline + _HOPE * planning.error(outlook.noise, looks[-1]) < bar:
        return None
    return ComparisonOpened(comparison=len(state.comparisons), purpose="confirm", node=outlook.node, pairs=looks[-1])


def current(state: State, comparison: Comparison) -> bool:
    """What was measured against an older baseline confirms nothing."""
    wanted = comparison.purpose == "final" or state.nodes[comparison.node].outcome == "open"
    return wanted and comparison.epoch == state.epoch


def carry_on(turn: Turn) -> Decision | None:
    last = turn.state.comparisons[-1] if turn.state.comparisons else None
    return _step(turn, last) if last and last.purpose == "confirm" and current(turn.state, last) else None


def _step(turn: Turn, comparison: Comparison) -> Decision:
    state, node = turn.state, comparison.node
    if comparison.refused:
        return _revert(node, f"refused: {state.proposals[-1].reason}")
    if blamed := culprit(state, comparison):
        return [close_for(blamed)]
    gain, logs = evidence.confirmation(state, comparison), evidence.differences(state, comparison)
    running = under_way(state, comparison)
    if gain and gain.low > 1 and not running and _probed(state, comparison):
        trials = state.standing(comparison)
        return [KeepProposed(proposal=len(state.proposals), comparison=comparison.id, trials=trials, gain=gain)]
    if state.forbids(state.nodes[node].settings):
        return _revert(node, "it lies in a forbidden region")
    if lone_arm(state, comparison) and turn.affords(1, 0):
        return [next_arm(turn, comparison)]
    room = len(logs) + len(running) < next((look for look in LOOKS if look > len(logs)), 0)
    if room and not spoiled(state, comparison) and _worth_another(turn, comparison, logs):
        return [next_arm(turn, comparison)]
    seen = f"{math.exp(fmean(logs)):.2f}x over {len(logs)} pairs" if logs else "no sound pair"
    return WAIT if running else _revert(node, f"not confirmed: {seen}")


def _revert(node: int, reason: str) -> Decision:
    return [NodeClosed(node=node, outcome="reverted", reason=reason)]


def _worth_another(turn: Turn, comparison: Comparison, logs: list[float]) -> bool:
    looks = [
        n for n in LOOKS if len(logs) < n <= comparison.pairs and _affordable(turn, comparison.node, n - len(logs))
    ]
    if not looks or len(logs) < min(LOOKS):
        return bool(looks)
    noise = evidence.noise(turn.state).deviation
    bar = planning.confirm_bar(turn, noise, looks[-1], evidence.attempt(turn.state, comparison))
    return fmean(logs) + planning.error(noise, len(logs)) > bar


def _affordable(turn: Turn, node: int, pairs: int) -> bool:
    """A keep is worthless without the final comparison after it. While nothing is kept, a short one is worth a try."""
    final = planning.least_final_cost(turn, node)
    if turn.state.baseline == ROOT:
        final = final._replace(seconds=planning.pairs_cost(turn, node, ROOT, 2).seconds)
    return turn.affords(*planning.confirm_cost(turn, node, pairs).plus(final))


def culprit(state: State, comparison: Comparison) -> Trial | None:
    """A launch of the candidate that the Critic has blamed on the candidate."""
    own = (trial for number in comparison.trials if (trial := state.trials[number]).order.node == comparison.node)
    return next((trial for trial in own if faults.blamed(state, trial)), None)


def spoiled(state: State, comparison: Comparison) -> bool:
    """On any one device, so that a host that goes wrong or leaves does not take the others' pairs with it."""
    trials = (state.trials[number] for number in comparison.trials)
    lost = Counter(trial.devices for trial in trials if trial.review and trial.review.verdict != "sound")
    return max(lost.values(), default=0) > _SPOILED


def close_for(trial: Trial) -> NodeClosed:
    return NodeClosed(
        node=trial.order.node, outcome="crashed" if trial.verdict == "crashed" else "reverted", reason=trial.fault
    )


def next_arm(turn: Turn, comparison: Comparison) -> TrialOrdered:
    """The arms take turns at going first, so that drift favours neither."""
    state = turn.state
    if lone := lone_arm(state, comparison):
        node = comparison.against if lone.order.node == comparison.node else comparison.node
        pairing = {"seed": lone.order.seed}
    else:
        begun = len(evidence.pairs(state, comparison)) + len(under_way(state, comparison))
        node, pairing = (comparison.against if begun % 2 else comparison.node), {}
    confirming = comparison.purpose == "confirm"
    probe = confirming and node == comparison.node and not _probed(state, comparison)
    return turn.order(
        node,
        comparison.purpose,
        turn.patience(turn.launch_seconds(node)),
        comparison=comparison.id,
        probe=probe,
        thorough=probe,
        sweep=confirming and bool(state.spec.workload.sweep),
        **pairing,
    )


def _probed(state: State, comparison: Comparison) -> bool:
    """A launch of the candidate has had its accuracy checked, or is having it."""
    trials = (state.trials[number] for number in comparison.trials)
    return any(trial.order.probe and (trial.pending or trial.stands) for trial in trials)


def under_way(state: State, comparison: Comparison) -> list[Trial]:
    """One for each pair that is being measured, since its second arm follows its first."""
    return [trial for trial in state.pending if trial.order.comparison == comparison.id]


def lone_arm(state: State, comparison: Comparison) -> Trial | None:
    """A sound launch whose partner has yet to be ordered."""
    trials = (state.trials[number] for number in comparison.trials)
    return next((trial for trial in trials if trial.verdict == "sound" and not state.partner(trial)), None)
