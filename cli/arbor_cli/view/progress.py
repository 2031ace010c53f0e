"""Where a campaign stands."""

import math

from arbor_cli.view.text import count, duration
from arbor_schemas.analysis import evidence
from arbor_schemas.state import State
from arbor_schemas.views import summary

_OVERHEAD = 6  # launches at least: two to calibrate, and a pair each to confirm and to compare


def overview(state: State, now: float | None) -> list[str]:
    """`now` is None while nothing runs the campaign."""
    notices = filter(None, (buys(state), lighter_load(state), noise(state)))
    lines = [heading(state, running=now is not None), _left(state, now), *notices]
    if state.keeps:
        lines.append(f"Gain so far: {summary.gain_so_far(state):.2f}x, by the confirmations of what is kept")
    if state.paused:
        lines.append(state.paused.reason)
    if now is None:
        return [*lines, f"Continue with: arbor resume {state.id}"]
    waiting = summary.waiting_for(state)
    return [*lines, f"Waiting for {waiting}"] if waiting else lines


def heading(state: State, running: bool) -> str:
    stopping = ", stopping" if state.stop and not state.result else ""
    return f"Campaign {state.id} ({state.spec.name}): {summary.status(state, running)}{stopping}"


def _left(state: State, now: float | None) -> str:
    budget, spent = state.spec.budget, state.elapsed if now is None else state.spent(now)
    time = f"{duration(budget.time - spent)} of {duration(budget.time)}"
    return f"Left: {time}, and {budget.launches - state.launches} of {budget.launches} launches"


def buys(state: State) -> str | None:
    """By the first launch, without the work that later ones skip."""
    first = next((trial.measurement for trial in evidence.calibrations(state)), None)
    if first is None:
        return None
    budget, seconds = state.spec.budget, max(0.1, first.bare_seconds)
    launches = min(budget.launches, math.floor(budget.time / seconds))
    bought = count(launches, "such launch", "such launches")
    said = f"The original takes {duration(max(1, seconds))} a launch: the budget buys about {bought}"
    if launches > _OVERHEAD:
        return f"{said}, up to {launches - _OVERHEAD} of them for the search"
    remedy = "more launches" if budget.launches <= _OVERHEAD else "more time, or a shorter workload"
    return f"{said}; it takes {_OVERHEAD + 1} to find and prove a gain, so give it {remedy}"


def lighter_load(state: State) -> str | None:
    sent = evidence.lighter_load(state)
    if sent is None:
        return None
    share = f"{sent} of the workload's {state.spec.workload.requests} requests"
    return f"The load is lighter: the original was too slow for the time allowed, so each launch is timed on {share}"


def noise(state: State) -> str | None:
    if (smallest := evidence.detectable(state)) is None:
        return None
    spread = math.expm1(evidence.noise(state).deviation)
    return f"Noise is {spread:.1%} between launches: gains from about {smallest:.1%} can be confirmed"
