"""What the search would do first, worked out by its own model and planner before anything has been launched."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from arbor_orchestrator.proof import calibration, planning
from arbor_orchestrator.search import profiling, step
from arbor_orchestrator.search.best import Best
from arbor_orchestrator.search.choice import Chooser
from arbor_orchestrator.search.speed import Launch
from arbor_orchestrator.search.surrogate import Surrogate
from arbor_orchestrator.turn import Turn
from arbor_schemas.actions import Action
from arbor_schemas.measurements import Measurement
from arbor_schemas.settings import Settings
from arbor_schemas.state import State, Trial

_INSTANT = Measurement(seconds=0.01)  # where no launch has been timed, only the number of launches limits the search


class Split(NamedTuple):
    """Of the launches that the budget buys."""

    calibration: int
    search: int
    proof: int  # kept back from the start; a small or noisy gain takes more of the search's
    is_short_of_time: bool  # for the launches that it allows
    seconds_per_screen: float
    side_by_side: int  # screens


class Ranked(NamedTuple):
    action: Action
    score: float  # h for the action alone; 0 if it is too likely to fail to be launched
    crash_risk: float
    accuracy_risk: float
    lesson: str


@dataclass(frozen=True)
class _Turn(Turn):
    timed: tuple[Measurement, ...]  # launches of the original in another campaign

    def _timings(self, settings: Settings) -> list[Measurement]:
        return list(self.timed)


class _Calibrated(Surrogate):
    """The model as calibration leaves it: it knows the original, and nothing else."""

    def launches(self, trials: Sequence[Trial]) -> tuple[Launch, ...]:
        original = Launch(row=(0,) * len(self.grid.knobs), log_score=0)
        return (original, original)


def split_budget(state: State, timed: Sequence[Measurement]) -> Split:
    """`timed` are launches of the original, in their order. Without any, the time budget is taken to suffice."""
    turn = _after_calibration(state, timed)
    proof = planning.reserved_for_proof(turn, planning.GainEstimate({}, 0, 0, 0, 0))
    by_launches = max(0, turn.launches_left - proof.launches)
    screens = min(by_launches, step.affordable_screens(turn, {}, proof) * turn.max_parallel_trials)
    return Split(
        calibration=turn.state.launches,
        search=screens,
        proof=proof.launches if screens else 0,
        is_short_of_time=screens < by_launches,
        seconds_per_screen=turn.screen_seconds({}),
        side_by_side=turn.max_parallel_trials,
    )


def rank(state: State, timed: Sequence[Measurement]) -> list[Ranked]:
    """Each action on offer, the most promising first. The search goes on to combine them."""
    turn = _after_calibration(state, timed)
    surrogate = _Calibrated(turn.state)
    space = surrogate.space
    offered = {(action.key, action.value) for action in state.actions}
    recalled = [space.action(*setting) for setting in surrogate.grid.slots if setting not in offered]
    actions = [*state.actions, *filter(None, recalled)]
    if not actions:
        return []
    rows = surrogate.grid.encode([state.changes(action.settings) for action in actions])
    scores = Chooser(turn, surrogate, Best(surrogate), max(1, split_budget(state, timed).search)).score(rows)
    risks = zip(surrogate.crash_risk.predict(rows), surrogate.accuracy_risk.predict(rows), strict=True)
    ranked = []
    for action, score, (crash_risk, accuracy_risk) in zip(actions, scores, risks, strict=True):
        prior = space.priors.get((action.key, action.value))
        ranked.append(
            Ranked(action, float(score), float(crash_risk), float(accuracy_risk), prior.lesson if prior else "")
        )
    return sorted(ranked, key=lambda entry: -entry.score)


def _after_calibration(state: State, timed: Sequence[Measurement]) -> Turn:
    timings = tuple(timed) or (_INSTANT,)
    turn = _Turn(state, state.clock, timings)
    launches = calibration.launches_wanted(turn) + (profiling.order_profile_launch(turn) is not None)
    launches = min(launches, state.spec.budget.launches)
    seconds = timings[0].seconds + (launches - 1) * timings[-1].seconds
    return _Turn(state.replace(launches=launches, elapsed=seconds), state.clock, timings)
