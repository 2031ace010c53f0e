"""Confirmation: fresh launches of a node and the baseline in turn, until the interval decides."""

import math
from statistics import fmean

from arbor_orchestrator import planning
from arbor_orchestrator.planning import Outlook
from arbor_orchestrator.turn import Decision, Turn
from arbor_schemas import evidence, faults
from arbor_schemas.events import ComparisonOpened, Event, KeepProposed, NodeClosed, TrialOrdered
from arbor_schemas.evidence import LOOKS
from arbor_schemas.state import Comparison, State, Trial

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


def carry_on(turn: Turn) -> Decision | None:
    state = turn.state
    last = state.comparisons[-1] if state.comparisons else None
    if last and last.purpose == "confirm" and last.epoch == state.epoch and state.nodes[last.node].outcome == "open":
        return [_step(turn, last)]
    return None


def _step(turn: Turn, comparison: Comparison) -> Event:
    state, node = turn.state, comparison.node
    if comparison.refused:
        return NodeClosed(node=node, outcome="reverted", reason=f"refused: {state.proposals[-1].reason}")
    if blamed := culprit(state, comparison):
        return close_for(blamed)
    gain, logs = evidence.confirmation(state, comparison), evidence.differences(state, comparison)
    if gain and gain.low > 1:
        trials = state.standing(comparison)
        return KeepProposed(proposal=len(state.proposals), comparison=comparison.id, trials=trials, gain=gain)
    if state.forbids(state.nodes[node].settings):
        return NodeClosed(node=node, outcome="reverted", reason="it lies in a forbidden region")
    if _lone_arm(state, comparison) and turn.affords(1, 0):
        return next_arm(turn, comparison)
    if spoiled(state, comparison) or not _worth_another(turn, comparison, logs):
        seen = f"{math.exp(fmean(logs)):.2f}x over {len(logs)} pairs" if logs else "no sound pair"
        return NodeClosed(node=node, outcome="reverted", reason=f"not confirmed: {seen}")
    return next_arm(turn, comparison)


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
    """A keep is worthless without the final comparison after it."""
    final = planning.least_final_cost(turn, node)
    return turn.affords(*planning.confirm_cost(turn, node, pairs).plus(final))


def culprit(state: State, comparison: Comparison) -> Trial | None:
    """A launch of the candidate that the Critic has blamed on the candidate."""
    own = (trial for number in comparison.trials if (trial := state.trials[number]).order.node == comparison.node)
    return next((trial for trial in own if faults.blamed(state, trial)), None)


def spoiled(state: State, comparison: Comparison) -> bool:
    """Launches that were sound, and then struck for a re-test, do not count."""
    reviews = (state.trials[number].review for number in comparison.trials)
    return sum(review is None or review.verdict != "sound" for review in reviews) > _SPOILED


def close_for(trial: Trial) -> NodeClosed:
    assert trial.review is not None
    reason = "; ".join(finding.detail for finding in trial.review.findings)
    return NodeClosed(
        node=trial.order.node, outcome="crashed" if trial.verdict == "crashed" else "reverted", reason=reason
    )


def next_arm(turn: Turn, comparison: Comparison) -> TrialOrdered:
    """The arms take turns at going first, so that drift favours neither."""
    state = turn.state
    done = evidence.pairs(state, comparison)
    if lone := _lone_arm(state, comparison):
        node = comparison.against if lone.order.node == comparison.node else comparison.node
        pairing = {"seed": lone.order.seed}
    else:
        node, pairing = (comparison.against if len(done) % 2 else comparison.node), {}
    confirming = comparison.purpose == "confirm"
    probed = any(pair.candidate.order.probe for pair in done)
    probe = confirming and node == comparison.node and not probed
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


def _lone_arm(state: State, comparison: Comparison) -> Trial | None:
    """The latest launch, if it is sound and opened a pair."""
    trials = [state.trials[number] for number in comparison.trials[-2:]]
    if not trials or trials[-1].verdict != "sound":
        return None
    return None if len(trials) == 2 and trials[0].order.seed == trials[1].order.seed else trials[-1]
