"""A power analysis: how many pairs of launches a gain needs, and so how much budget the search must leave unspent.

Another pair is planned only if the power that it adds is worth more than its two launches.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scipy.special import nctdtr, stdtrit

from arbor_orchestrator.turn import Turn
from arbor_schemas.analysis import evidence
from arbor_schemas.analysis.evidence import HEADLINE_TAIL
from arbor_schemas.analysis.patches import patch_keys
from arbor_schemas.settings import Settings
from arbor_schemas.state import ROOT

# The designs to choose from: pairs in the confirmation, and pairs in the final comparison.
_DESIGNS = ((1, 1), (1, 2), (2, 2), (2, 3), (2, 4), (3, 4), (3, 6), (4, 8), (6, 10))
_MAX_FINAL_PAIRS = 10
_MIN_PROOF_LAUNCHES = 4  # one pair in each comparison

# A patch's gates have shown its gain already, and work has gone into it, so its proof may take more launches.
_PATCH_DESIGNS = (*_DESIGNS, (2, 1), (3, 1), (4, 2), (6, 2), (10, 3), (16, 3), (10, 12), (16, 20), (24, 30))
_MAX_PATCH_FINAL_PAIRS = 30
_PATCH_LAUNCH_PRICE = 0.005  # in power

_MIN_LOG_GAIN = 0.01  # a smaller gain is not worth a proof
_MIN_POWER = 0.2  # to begin a proof
_MIN_POWER_AFTER_KEEP = 0.6  # a second proof may take launches from the final comparison of the first keep

_LAUNCH_PRICE = 0.02  # as a share of the gain
_SEARCH_LAUNCH_PRICE = 0.003  # in log gain; added while the search could use the launch
_MAX_RESERVED_SHARE = 0.35  # of the launches, to prove a small gain: the search may yet find a larger one

# A weak prior on the noise, since only one or two launches may have been repeated.
_PRIOR_NOISE = 0.015
_PRIOR_DEGREES_OF_FREEDOM = 0.5

_HIGH_NOISE = 0.025  # above this, spare launches go into narrowing the headline's interval
_TARGET_MARGIN_SHARE = 0.2  # of the gain

_TIME_SAFETY_FACTOR = 1.2  # launches sometimes take longer than planned
_LARGE_BUDGET = 60  # launches; such a budget reserves a spare pair even before any launch has been invalid


class Cost(NamedTuple):
    launches: int = 0
    seconds: float = 0

    def plus(self, other: "Cost") -> "Cost":
        return Cost(self.launches + other.launches, self.seconds + other.seconds)

    def at_least(self, other: "Cost") -> "Cost":
        return Cost(max(self.launches, other.launches), max(self.seconds, other.seconds))


class GainEstimate(NamedTuple):
    """The search's estimate for one configuration. All figures are in logs."""

    settings: Settings
    over_baseline: float
    over_original: float
    deviation: float  # the standard deviation of those two gains
    noise: float  # the standard deviation of one launch


class Design(NamedTuple):
    confirmation_pairs: int
    final_pairs: int
    power: float  # the chance that both comparisons show the gain


def reserved_for_proof(turn: Turn, estimate: GainEstimate) -> Cost:
    """The cost of proving this configuration, or else a better one that the next launch may find."""
    state = turn.state
    baseline = state.nodes[state.baseline].settings
    design = _best_design(turn, estimate, _SEARCH_LAUNCH_PRICE, _MAX_RESERVED_SHARE * state.spec.budget.launches)
    if design:
        cost = _proof_cost(turn, estimate.settings, design.confirmation_pairs, design.final_pairs)
    elif baseline:
        pairs = _final_pairs_for_power(turn, estimate._replace(settings=baseline))
        cost = _proof_cost(turn, baseline, 1, max(1, pairs))
    else:
        cost = min_proof_cost(turn, {})
    if _needs_spare_pair(turn):
        return cost.plus(_pairs_cost(turn, estimate.settings, {}, 1))
    return cost


def confirmation_pairs(turn: Turn, estimate: GainEstimate) -> int:
    """0 if the remaining budget could not prove the gain."""
    design = _best_design(turn, estimate, search_price=0)
    return design.confirmation_pairs if design else 0


def patch_design(turn: Turn, estimate: GainEstimate, max_launches: float = math.inf) -> Design | None:
    """A stack of patches gets its comparison however low the power. None if no design is affordable."""
    designs = _affordable_designs(turn, estimate, _PATCH_DESIGNS, max_launches)

    def net_power(design: Design) -> float:
        return design.power - 2 * _PATCH_LAUNCH_PRICE * (design.confirmation_pairs + design.final_pairs)

    return max(designs, key=net_power, default=None)


def is_noisy(turn: Turn, estimate: GainEstimate) -> bool:
    return _planning_noise(turn, estimate) > _HIGH_NOISE


def design_cost(turn: Turn, settings: Settings, design: Design) -> Cost:
    return _proof_cost(turn, settings, design.confirmation_pairs, design.final_pairs)


def final_pairs(turn: Turn, estimate: GainEstimate) -> int:
    """0 if none is affordable. The search is over, so on a noisy host spare budget goes into a narrower interval."""
    pairs = _final_pairs_for_power(turn, estimate)
    noise = _planning_noise(turn, estimate)
    if not pairs or noise <= _HIGH_NOISE:
        return pairs
    target_margin = _TARGET_MARGIN_SHARE * estimate.over_original
    while pairs < _MAX_FINAL_PAIRS and 2 * _standard_error(noise, pairs) > target_margin:
        if not turn.affords(*_pairs_cost(turn, estimate.settings, {}, pairs + 1)):
            break
        pairs += 1
    return pairs


def min_proof_cost(turn: Turn, settings: Settings) -> Cost:
    """The cost of the cheapest proof: one pair in each comparison."""
    return _proof_cost(turn, settings, 1, 1)


def reserved_for_final(turn: Turn, candidate: Settings) -> Cost:
    """What a confirmation must leave, however late it runs. No design that it may begin with leaves less."""
    cost = _min_final_cost(turn, candidate)
    return Cost(cost.launches, cost.seconds / _TIME_SAFETY_FACTOR)


def _best_design(
    turn: Turn, estimate: GainEstimate, search_price: float, max_launches: float = math.inf
) -> Design | None:
    """The affordable design with the highest expected gain, net of the price of its launches."""
    gain = estimate.over_baseline
    if gain < _MIN_LOG_GAIN:
        return None
    min_power = _MIN_POWER if turn.state.baseline == ROOT else _MIN_POWER_AFTER_KEEP
    affordable = _affordable_designs(turn, estimate, _DESIGNS, max_launches)
    designs = [design for design in affordable if design.power >= min_power]
    launch_price = _LAUNCH_PRICE * gain + search_price

    def net_gain(design: Design) -> float:
        return gain * design.power - 2 * launch_price * (design.confirmation_pairs + design.final_pairs)

    return max(designs, key=net_gain, default=None)


def _affordable_designs(
    turn: Turn, estimate: GainEstimate, sizes: Sequence[tuple[int, int]], max_launches: float
) -> Iterator[Design]:
    noise = _planning_noise(turn, estimate)
    alpha = evidence.alpha_spending(turn.state)
    for confirm, final in sizes:
        cost = _proof_cost(turn, estimate.settings, confirm, final)
        if cost.launches > max(max_launches, _MIN_PROOF_LAUNCHES) or not _fits_without_safety_factor(turn, cost):
            continue
        confirmation_power = _power(estimate.over_baseline, estimate.deviation, noise, confirm, confirm, alpha)
        final_power = _power(estimate.over_original, estimate.deviation, noise, final, confirm + final, HEADLINE_TAIL)
        yield Design(confirm, final, confirmation_power * final_power)


def _final_pairs_for_power(turn: Turn, estimate: GainEstimate) -> int:
    """0 if the budget has no room for one pair."""
    noise = _planning_noise(turn, estimate)
    earlier_pairs = len(evidence.launches_of(turn.state, estimate.settings)) - 1  # one launch was the screen
    has_patch = bool(patch_keys(estimate.settings))
    launch_price = _PATCH_LAUNCH_PRICE if has_patch else _LAUNCH_PRICE
    max_pairs = _MAX_PATCH_FINAL_PAIRS if has_patch else _MAX_FINAL_PAIRS

    def is_affordable(pairs: int) -> bool:
        return _fits_without_safety_factor(turn, _pairs_cost(turn, estimate.settings, {}, pairs))

    def net_power(pairs: int) -> float:
        power = _power(estimate.over_original, estimate.deviation, noise, pairs, earlier_pairs + pairs, HEADLINE_TAIL)
        return power - 2 * launch_price * pairs

    options = [pairs for pairs in range(1, max_pairs + 1) if is_affordable(pairs)]
    return max(options, key=net_power, default=0)


def _power(gain: float, gain_deviation: float, noise: float, pairs: int, all_pairs: int, alpha: float) -> float:
    """The power of a one-sided t-test on `pairs`, with the noise estimated from `all_pairs`.

    It comes from the noncentral t distribution, widened because the gain itself is only an estimate.
    """
    degrees_of_freedom = 2 * all_pairs + 0.5  # roughly, with the screen and the calibration
    standard_error = _standard_error(noise, pairs)
    total_deviation = math.hypot(standard_error, gain_deviation)
    critical_value = stdtrit(degrees_of_freedom, 1 - alpha) * standard_error / total_deviation
    noncentrality = min(max(gain / total_deviation, 0), 30)
    return 1 - float(nctdtr(degrees_of_freedom, noncentrality, critical_value))


def _standard_error(noise: float, pairs: int) -> float:
    return noise * math.sqrt(2 / pairs)


def _planning_noise(turn: Turn, estimate: GainEstimate) -> float:
    """The geometric mean of two estimates: the model's mistakes a rugged space for noise, and repeats are few."""
    repeats = evidence.pooled_noise(turn.state)
    squares = repeats.sum_of_squares + _PRIOR_DEGREES_OF_FREEDOM * _PRIOR_NOISE**2
    degrees_of_freedom = repeats.degrees_of_freedom + _PRIOR_DEGREES_OF_FREEDOM
    noise_of_repeats = math.sqrt(squares / degrees_of_freedom)
    return max(math.sqrt(estimate.noise * noise_of_repeats), evidence.min_noise(turn.state, turn.state.baseline))


def _needs_spare_pair(turn: Turn) -> bool:
    state = turn.state
    return state.spec.budget.launches >= _LARGE_BUDGET or any(trial.verdict == "faulty" for trial in state.trials)


def _fits_without_safety_factor(turn: Turn, cost: Cost) -> bool:
    return turn.affords(cost.launches, cost.seconds / _TIME_SAFETY_FACTOR)


def _proof_cost(turn: Turn, settings: Settings, confirm_pairs: int, final_pairs: int) -> Cost:
    baseline = turn.state.nodes[turn.state.baseline].settings
    confirmation = _pairs_cost(turn, settings, baseline, confirm_pairs)
    # The confirmation's first launch also checks accuracy, and is soaked.
    accuracy_check = Cost(0, _TIME_SAFETY_FACTOR * (turn.probe_seconds(settings) + turn.thorough_seconds(settings)))
    final = _pairs_cost(turn, settings, {}, final_pairs).at_least(_min_final_cost(turn, settings))
    return confirmation.plus(accuracy_check).plus(final)


def _min_final_cost(turn: Turn, candidate: Settings) -> Cost:
    """One pair. A keep is worthless without it, so a keep that stands also gets the time of a spare pair."""
    cost = _pairs_cost(turn, candidate, {}, 1)
    if turn.state.baseline == ROOT:
        return cost
    with_spare = _pairs_cost(turn, turn.state.nodes[turn.state.baseline].settings, {}, 2)
    return cost.at_least(Cost(0, with_spare.seconds))


def _pairs_cost(turn: Turn, settings: Settings, against: Settings, pairs: int) -> Cost:
    pair_seconds = turn.arm_seconds(settings) + turn.arm_seconds(against)
    return Cost(2 * pairs, _TIME_SAFETY_FACTOR * pairs * pair_seconds)
