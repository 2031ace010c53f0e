"""How many pairs of launches a gain needs, and so how much of the budget the search must leave alone."""

import math
from typing import NamedTuple

from arbor_orchestrator.turn import Turn
from arbor_schemas import evidence
from arbor_schemas.evidence import HEADLINE, LOOKS, Noise
from arbor_schemas.state import ROOT

_POWER = 1.5  # standard errors by which a planned comparison should clear its bar
_CONFIRM_SHARE = 0.2  # of the budget, at most, set aside for a confirmation
_FINAL_SHARE = 0.3  # and for the final comparison
_SLACK = 1.1  # launches take longer than planned, now and then
_MOST_FINAL_PAIRS = 10


class Cost(NamedTuple):
    launches: int = 0
    seconds: float = 0

    def plus(self, other: "Cost") -> "Cost":
        return Cost(self.launches + other.launches, self.seconds + other.seconds)


class Outlook(NamedTuple):
    """What the search believes of a node, in logs."""

    node: int
    over_baseline: float
    over_original: float
    noise: float  # of one launch


def pairs_cost(turn: Turn, node: int, against: int, pairs: int) -> Cost:
    return Cost(2 * pairs, _SLACK * pairs * (turn.launch_seconds(node) + turn.launch_seconds(against)))


def confirm_cost(turn: Turn, node: int, pairs: int) -> Cost:
    """Every pair runs the sweep, and the first checks accuracy."""
    baseline = turn.state.baseline
    sweeps = pairs * (turn.sweep_seconds(node) + turn.sweep_seconds(baseline))
    begun = any(c.node == node and c.purpose == "confirm" and c.trials for c in turn.state.comparisons)
    accuracy = 0 if begun else turn.probe_seconds(node) + turn.task_seconds(node)
    return pairs_cost(turn, node, baseline, pairs).plus(Cost(0, _SLACK * (sweeps + accuracy)))


def least_final_pairs(turn: Turn) -> int:
    """Two pairs give an interval, but one so wide that only a small budget justifies it."""
    return 3 if turn.state.spec.budget.launches >= 16 else 2


def least_final_cost(turn: Turn, node: int) -> Cost:
    return pairs_cost(turn, node, ROOT, least_final_pairs(turn))


def confirm_bar(turn: Turn, noise: float, pairs: int, attempt: int) -> float:
    """The log gain that a confirmation must show at this look."""
    seen = evidence.noise(turn.state)
    squares = max(seen.squares, noise**2 * seen.freedom) + noise**2 * (pairs - 1)
    return evidence.margin(Noise(squares, seen.freedom + pairs - 1), pairs, evidence.chance(attempt, pairs))


def final_bar(noise: float, pairs: int) -> float:
    return evidence.margin(Noise(noise**2 * (pairs - 1), pairs - 1), pairs, HEADLINE)


def error(noise: float, pairs: int) -> float:
    return noise * math.sqrt(2 / pairs)


def confirm_pairs(turn: Turn, outlook: Outlook) -> int:
    state, noise = turn.state, outlook.noise
    most = _most_pairs(turn, outlook.node, state.baseline, _CONFIRM_SHARE)
    looks = [pairs for pairs in LOOKS if pairs <= max(most, min(LOOKS))]
    bars = ((n, confirm_bar(turn, noise, n, evidence.attempt(state)) + _POWER * error(noise, n)) for n in looks)
    return next((pairs for pairs, bar in bars if bar < outlook.over_baseline), looks[-1])


def final_pairs(turn: Turn, outlook: Outlook) -> int:
    """Enough to show the gain. The bar counts one and a half times: few pairs misjudge their own spread."""
    least, noise = least_final_pairs(turn), outlook.noise
    counts = range(least, max(least, _most_pairs(turn, outlook.node, ROOT, _FINAL_SHARE)) + 1)
    enough = (n for n in counts if 1.5 * final_bar(noise, n) + _POWER * error(noise, n) < outlook.over_original)
    return next(enough, counts[-1])


def spendable_final_pairs(turn: Turn, outlook: Outlook) -> int:
    """With the search over, what is left goes into a narrower headline, until it is narrow enough."""
    pairs = final_pairs(turn, outlook)
    while pairs < _MOST_FINAL_PAIRS and final_bar(outlook.noise, pairs) > outlook.over_original / 8:
        pairs += 1
    while pairs and not turn.affords(*pairs_cost(turn, outlook.node, ROOT, pairs)):
        pairs -= 1
    return pairs


def reserve(turn: Turn, outlook: Outlook) -> Cost:
    """What it takes to confirm this node, if it is not the baseline, and to compare it with the original."""
    state, node = turn.state, outlook.node
    if node == ROOT:  # nothing found yet: leave room to prove the next launch, if it wins
        both_arms = confirm_cost(turn, ROOT, min(LOOKS)).plus(least_final_cost(turn, ROOT))
        return Cost(both_arms.launches, both_arms.seconds / 2)  # a winner may take next to no time
    pairs = min(LOOKS) if node == state.baseline else confirm_pairs(turn, outlook)
    return confirm_cost(turn, node, pairs).plus(pairs_cost(turn, node, ROOT, final_pairs(turn, outlook)))


def _most_pairs(turn: Turn, node: int, against: int, share: float) -> int:
    budget, pair = turn.state.spec.budget, pairs_cost(turn, node, against, 1)
    return int(min(share * budget.launches / 2, share * budget.time / max(pair.seconds, 1e-3), _MOST_FINAL_PAIRS))
