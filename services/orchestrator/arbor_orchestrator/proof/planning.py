"""How many pairs of launches a gain needs, and so how much of the budget the search must leave alone.

It is a power analysis. Another pair is planned only if the chance that it adds is worth more than its launches.
"""

import math
from typing import NamedTuple

from scipy.special import nctdtr, stdtrit

from arbor_orchestrator.turn import Turn
from arbor_schemas.analysis import evidence
from arbor_schemas.analysis.evidence import HEADLINE, LEAST_NOISE
from arbor_schemas.settings import Settings
from arbor_schemas.state import ROOT

_DESIGNS = ((1, 1), (1, 2), (2, 2), (2, 3), (2, 4), (3, 4), (3, 6), (4, 8), (6, 10))  # pairs to confirm, and to compare
_MOST_FINAL_PAIRS = 10
_FEWEST_LAUNCHES = 4  # a pair for each
_SMALLEST_GAIN = 0.01  # in logs, that is worth a proof
_LEAST_POWER = 0.2  # for a proof to be begun
_LEAST_POWER_AFTER_KEEP = 0.6  # it may take launches from the final comparison of what is kept
_PRICE, _SEARCH_PRICE = 0.02, 0.003  # of a launch: as a share of the gain, and in logs if the search could use it
_USUAL_NOISE, _USUAL_DEGREES_OF_FREEDOM = 0.015, 0.5  # a weak prior, beside one or two repeats
_NOISY, _NARROW = 0.025, 0.2  # from that noise, spare launches narrow the headline's margin to this share of the gain
_MOST_RESERVED = 0.35  # of the launches, that the search gives up for a small gain: it may yet find a larger one
_SLACK = 1.2  # launches take longer than planned, now and then
_ROOMY = 60  # launches, from which a budget keeps a pair in hand even if none has been spoiled


class Cost(NamedTuple):
    launches: int = 0
    seconds: float = 0

    def plus(self, other: "Cost") -> "Cost":
        return Cost(self.launches + other.launches, self.seconds + other.seconds)


class Outlook(NamedTuple):
    """What the search believes of a configuration, in logs."""

    settings: Settings
    over_baseline: float
    over_original: float
    doubt: float  # the deviation of those
    noise: float  # of one launch


class Design(NamedTuple):
    confirm: int  # pairs
    final: int
    power: float


def reserve(turn: Turn, outlook: Outlook) -> Cost:
    """What it takes to prove this configuration, or else a better one that the next launch may find."""
    baseline = turn.state.nodes[turn.state.baseline].settings
    design = _design(turn, outlook, _SEARCH_PRICE, _MOST_RESERVED * turn.state.spec.budget.launches)
    if design:
        proof = _proof_cost(turn, outlook.settings, design.confirm, design.final)
    elif baseline:
        proof = _proof_cost(turn, baseline, 1, max(1, _powered_final_pairs(turn, outlook._replace(settings=baseline))))
    else:
        proof = least_proof(turn, {})
    spare = _pairs_cost(turn, outlook.settings, {}, 1) if _may_be_spoiled(turn) else Cost()
    return proof.plus(spare)


def confirmation_pairs(turn: Turn, outlook: Outlook) -> int:
    """0 if what is left of the budget could not prove it."""
    design = _design(turn, outlook, 0)
    return design.confirm if design else 0


def final_pairs(turn: Turn, outlook: Outlook) -> int:
    """The search is over, so on a noisy host what is left also goes into a narrower headline."""
    noise, pairs = _noise(turn, outlook), _powered_final_pairs(turn, outlook)
    while noise > _NOISY and pairs < _MOST_FINAL_PAIRS and 2 * _error(noise, pairs) > _NARROW * outlook.over_original:
        if not turn.affords(*_pairs_cost(turn, outlook.settings, {}, pairs + 1)):
            break
        pairs += 1
    return pairs


def least_proof(turn: Turn, settings: Settings) -> Cost:
    return _proof_cost(turn, settings, 1, 1)


def _design(turn: Turn, outlook: Outlook, search_price: float, most_launches: float = math.inf) -> Design | None:
    gain, noise = outlook.over_baseline, _noise(turn, outlook)
    if gain < _SMALLEST_GAIN:
        return None
    alpha, designs = evidence.alpha_spending(turn.state), []
    for confirm, final in _DESIGNS:
        cost = _proof_cost(turn, outlook.settings, confirm, final)
        if turn.affords(cost.launches, cost.seconds / _SLACK) and cost.launches <= max(most_launches, _FEWEST_LAUNCHES):
            confirmed = _power(gain, outlook.doubt, noise, confirm, confirm, alpha)
            compared = _power(outlook.over_original, outlook.doubt, noise, final, confirm + final, HEADLINE)
            designs.append(Design(confirm, final, confirmed * compared))
    price = _PRICE * gain + search_price
    least = _LEAST_POWER if turn.state.baseline == ROOT else _LEAST_POWER_AFTER_KEEP
    hopeful = (design for design in designs if design.power >= least)
    return max(hopeful, key=lambda d: gain * d.power - 2 * price * (d.confirm + d.final), default=None)


def _powered_final_pairs(turn: Turn, outlook: Outlook) -> int:
    """0 if there is no room for one."""
    noise, done = _noise(turn, outlook), len(evidence.launches_of(turn.state, outlook.settings)) - 1

    def worth(pairs: int) -> float:
        return _power(outlook.over_original, outlook.doubt, noise, pairs, done + pairs, HEADLINE) - 2 * _PRICE * pairs

    costs = {pairs: _pairs_cost(turn, outlook.settings, {}, pairs) for pairs in range(1, _MOST_FINAL_PAIRS + 1)}
    affordable = [pairs for pairs, cost in costs.items() if turn.affords(cost.launches, cost.seconds / _SLACK)]
    return max(affordable, key=worth, default=0)


def _power(gain: float, doubt: float, noise: float, pairs: int, all_pairs: int, tail: float) -> float:
    """That `pairs` show the gain by Student's t, where the noise is known from `all_pairs`."""
    degrees_of_freedom = 2 * all_pairs + 0.5  # about, with the screen and the calibration
    error = _error(noise, pairs)
    spread = math.hypot(error, doubt)
    bar = stdtrit(degrees_of_freedom, 1 - tail) * error / spread
    return 1 - float(nctdtr(degrees_of_freedom, min(max(gain / spread, 0), 30), bar))


def _error(noise: float, pairs: int) -> float:
    return noise * math.sqrt(2 / pairs)


def _noise(turn: Turn, outlook: Outlook) -> float:
    """Between the model's, which takes a rugged space for noise, and that of the few launches that were repeated."""
    repeats = evidence.noise(turn.state)
    variance = (repeats.squares + _USUAL_DEGREES_OF_FREEDOM * _USUAL_NOISE**2) / (
        repeats.degrees_of_freedom + _USUAL_DEGREES_OF_FREEDOM
    )
    return max(math.sqrt(outlook.noise * math.sqrt(variance)), LEAST_NOISE)


def _may_be_spoiled(turn: Turn) -> bool:
    state = turn.state
    return state.spec.budget.launches >= _ROOMY or any(trial.verdict == "faulty" for trial in state.trials)


def _proof_cost(turn: Turn, settings: Settings, confirm: int, final: int) -> Cost:
    """The confirmation's first launch also checks accuracy."""
    baseline = turn.state.nodes[turn.state.baseline].settings
    checks = Cost(0, _SLACK * (turn.probe_seconds(settings) + turn.task_seconds(settings)))
    return _pairs_cost(turn, settings, baseline, confirm).plus(checks).plus(_pairs_cost(turn, settings, {}, final))


def _pairs_cost(turn: Turn, settings: Settings, against: Settings, pairs: int) -> Cost:
    seconds = sum(turn.arm_seconds(arm) for arm in (settings, against))
    return Cost(2 * pairs, _SLACK * pairs * seconds)
