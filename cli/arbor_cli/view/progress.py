"""The status of a campaign that has not ended."""

import math

from arbor_cli.view import headline, host, measuring, notices, steps, wording
from arbor_cli.view.steerings import steering_section
from arbor_schemas.analysis import evidence
from arbor_schemas.state import State
from arbor_schemas.views import answer, summary

_LAUNCHES_OUTSIDE_SEARCH = 6  # at least: two to calibrate, a pair to confirm, and a pair for the final comparison


def overview(state: State, now: float | None) -> list[str]:
    """`now` is None while no process is running the campaign."""
    lines = header(state, now)
    lines += filter(None, [budget_estimate(state), *notices.workload_notices(state), noise_estimate(state)])
    lines += [host.gpu_line(profiler.offer) for profiler in state.profilers.values() if profiler.offer.gpus]
    lines += steering_section(state)
    lines += headline.limit_lines(state)
    if state.keeps and not summary.ratios_mislead(state):
        devices = notices.device_change_suffix(answer.device_change(state, state.baseline))
        gain = f"{summary.gain_so_far(state):.2f}x{devices}"
        lines.append(f"Gain so far: {gain}, from the confirmations of the kept changes")
    if state.paused:
        lines += [state.paused.reason, *steps.step_lines(state)]
    elif now is None:
        lines += steps.step_lines(state)
    elif waiting_for := summary.waiting_for(state):
        lines.append(f"Waiting for {waiting_for}")
    return lines


def header(state: State, now: float | None) -> list[str]:
    """The campaign's name and status, and the budget that is left."""
    status = summary.status(state, running=now is not None)
    stopping = ", stopping" if state.stop and not state.result else ""
    budget = state.spec.budget
    seconds_spent = state.elapsed if now is None else state.seconds_spent(now)
    time_left = f"{wording.duration(budget.time - seconds_spent)} of {wording.duration(budget.time)}"
    lines = [
        f"Campaign {state.id} ({state.spec.name}): {status}{stopping}",
        f"Left: {time_left}, and {budget.launches - state.launches} of {wording.launches(budget.launches)}",
    ]
    lines += filter(None, [notices.workload_launch_notice(state)])
    return lines


def budget_estimate(state: State) -> str | None:
    """How many launches the budget allows, judging by the first, without the work that later launches skip."""
    first = next((trial.measurement for trial in evidence.calibrations(state)), None)
    if first is None:
        return None
    if state.started.mode != "tune":
        return None if state.result else measuring.plan_line(state)
    budget = state.spec.budget
    seconds = max(0.1, first.base_seconds)
    launches = min(budget.launches, math.floor(budget.time / seconds))
    per_launch = wording.duration(max(1, seconds))
    estimate = f"The original takes {per_launch} a launch, so the budget allows about {wording.launches(launches)}"
    if launches > _LAUNCHES_OUTSIDE_SEARCH:
        return f"{estimate}, up to {launches - _LAUNCHES_OUTSIDE_SEARCH} of them for the search"
    needed = _LAUNCHES_OUTSIDE_SEARCH + 1
    advice = "raise budget.launches" if budget.launches < needed else "raise budget.time, or shorten the workload"
    return f"{estimate}. Finding and proving a gain takes at least {needed}: {advice}"


def noise_estimate(state: State) -> str | None:
    smallest_gain = evidence.min_detectable_gain(state)
    if smallest_gain is None or state.started.mode != "tune":
        return None
    noise = math.expm1(evidence.pooled_noise(state).standard_deviation)
    return f"Noise is {noise:.1%} between launches, so gains of about {smallest_gain:.1%} or more can be confirmed"
