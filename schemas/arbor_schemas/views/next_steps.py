"""What to do next, after every ending."""

import math
from collections.abc import Iterator
from typing import TypedDict

from arbor_schemas.analysis import evidence
from arbor_schemas.protocol.rules.reopening import standing_result
from arbor_schemas.settings import describe
from arbor_schemas.state import State
from arbor_schemas.units import format_duration
from arbor_schemas.views import accuracy, frontier, measuring, points
from arbor_schemas.views.accuracy import Offer
from arbor_schemas.views.ending import Ending, ending, tried_count, unfinished_tasks

_USEFUL_LAUNCHES = 12  # to screen a few changes, confirm one, and compare it with the original


class NextStep(TypedDict):
    text: str  # a sentence
    command: str | None  # to paste into a shell as it is


def next_steps(state: State, running: bool = False) -> list[NextStep]:
    """The most useful first. Never empty."""
    kind = ending(state, running)
    if state.result is None:
        return list(_unfinished_steps(state, kind))
    if kind in ("failed", "failed_original"):
        return list(_failure_steps(state, kind))
    if kind == "measured":
        return list(_measuring_steps(state))
    return list(_search_steps(state, kind))


def _step(text: str, command: str | None = None) -> NextStep:
    return NextStep(text=text, command=command)


def _unfinished_steps(state: State, kind: Ending) -> Iterator[NextStep]:
    if kind == "running":
        yield _step("Wait for the result, or end early with the best so far.", f"arbor stop {state.id}")
    elif kind == "paused":
        yield _step("Mend what paused the campaign, and then continue.", f"arbor resume {state.id}")
    else:
        yield _step("Continue with the rest of the budget.", f"arbor resume {state.id}")
        yield _step("Or end with the best so far.", f"arbor stop {state.id}")
    if standing_result(state):
        yield _step("Or take the gain that it had proved before it went on.", f"arbor stop {state.id} --now")
    elif kind == "paused":
        yield _step("Or give up, and measure nothing more.", f"arbor stop {state.id} --now")


def _failure_steps(state: State, kind: Ending) -> Iterator[NextStep]:
    failures = [trial.measurement.failure for trial in state.trials if trial.measurement]
    failure = failures[-1] if failures else None
    if failure and failure.kind == "budget":
        yield _step("The launch ran out of time: raise --budget, and run again.")
    elif failure and failure.kind == "timeout" and failure.stage == "start":
        yield _step("If the server only needs longer to start, raise serve.ready_timeout, and run again.")
    elif kind == "failed_original" and failure and not state.started.url:
        yield _step("Start your command by hand, mend it until it answers a request, and run again.")
    else:
        yield _step("Mend what the message names, and run again.")
    if failure:
        yield _step("See each launch, and the end of its log.", _report_command(state))


def _measuring_steps(state: State) -> Iterator[NextStep]:
    assert state.result
    gain = state.result.gain
    if state.result.stop_reason in ("time", "launches"):
        yield _step(f"Not all was measured: raise budget.{state.result.stop_reason}, and run again.")
    elif gain and gain.low <= 1 <= gain.high:
        yield _step(f"To narrow the interval, compare again with --pairs {2 * measuring.pair_count(state)}.")
    yield _step("Share the figures as a page.", _report_command(state))


def _search_steps(state: State, kind: Ending) -> Iterator[NextStep]:
    if kind == "gain":
        yield _recipe_step(state)
    yield from _accuracy_steps(state)
    yield from _limit_steps(state)
    yield from _search_further(state, kind)
    if kind == "gain":
        yield _step("Share the evidence as a page.", _report_command(state))
    elif tried_count(state):
        yield _step("See what was tried, and what became of it.", f"arbor tree {state.id}")


def _recipe_step(state: State) -> NextStep:
    command = f"arbor recipe {state.id}"
    segments = frontier.segments(state)
    if len(segments) > 1:
        load = next(segment for segment in segments if segment.kind != "original").loads[-1]
        return _step("Write the command for the load that you expect.", f"{command} --load {load:g}")
    return _step("Write the answer as a script, or with --format as a config file or a container.", command)


def _offer_steps(state: State, offer: Offer) -> Iterator[NextStep]:
    condition = f"If {describe(offer['settings'])} is accurate enough for you"
    if "max_drop" in offer["allow"]:  # which cannot be steered
        yield _step(f"{condition}, run again with {offer['line']}.")
        return
    command = f"arbor steer {state.id} --max-kl {offer['allow']['max_kl']:g} {' '.join(_budget_options(state))}"
    yield _step(f"{condition}, raise the limit.", command)
    yield _step("Then have it proved.", f"arbor resume {state.id}")


def _accuracy_steps(state: State) -> Iterator[NextStep]:
    if offers := accuracy.offers(state):
        yield from _offer_steps(state, offers[0])
    if accuracy.accuracy_summary(state)["reason"] == "original_varies":
        yield _step("To have accuracy checked, add a task under goal.accuracy, and run again.")


def _limit_steps(state: State) -> Iterator[NextStep]:
    goal = state.spec.goal
    _, after = points.before_and_after(state)
    if after is None or not goal.limits or after.point["limits_met"]:
        return
    if goal.chooses_loads:
        yield _step("No load meets the limits: relax goal.limits, or serve a smaller model or on more devices.")
    else:
        yield _step("To find the highest load at which the limits hold, run again with goal: {metric: capacity}.")


def _search_further(state: State, kind: Ending) -> Iterator[NextStep]:
    assert state.result
    if kind == "unproved":
        yield _step("Go on, to measure the kept changes afresh.", _resume_command(state))
    elif state.result.stop_reason != "converged":
        aim = "Search further" if tried_count(state) else "Give it enough to try changes and prove one"
        yield _step(f"{aim}; what was measured is kept.", _resume_command(state))
    elif unfinished_tasks(state):
        yield _step("Give the specialists time to finish.", _resume_command(state))
    elif kind in ("no_gain", "nothing_tried"):
        yield _step("List settings to try under knobs in the campaign file; arbor plan shows what is skipped, and why.")


def _resume_command(state: State) -> str:
    return f"arbor resume {state.id} {' '.join(_budget_options(state))}"


def _budget_options(state: State) -> Iterator[str]:
    """Of what runs short, as much again as the campaign began with, or more if that was too little to be of use."""
    first, budget = state.started.spec.budget, state.spec.budget
    launch_seconds = [trial.measurement.seconds for trial in evidence.calibrations(state) if trial.measurement]
    useful_seconds = _USEFUL_LAUNCHES * max(launch_seconds, default=0)
    lacks_launches = budget.launches - state.launches < _USEFUL_LAUNCHES
    ran_out_of_time = state.result is not None and state.result.stop_reason == "time"
    if ran_out_of_time or budget.time - state.elapsed < max(useful_seconds, first.time / 2):
        yield _time_option(max(first.time, useful_seconds))
    elif not lacks_launches:  # it takes some addition to reopen a campaign
        yield _time_option(useful_seconds)
    if lacks_launches:
        yield f"--launches {max(first.launches, _USEFUL_LAUNCHES)}"


def _time_option(seconds: float) -> str:
    return f"--budget {format_duration(60 * max(1, math.ceil(seconds / 60)))}"


def _report_command(state: State) -> str:
    return f"arbor report {state.id} -o report.html"
