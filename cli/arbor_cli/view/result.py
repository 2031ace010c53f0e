"""The result of a campaign, in words."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from arbor_cli.view import accuracy, attempts, frontier, headline, measuring, notices, steps, wording
from arbor_cli.view.shell import shell_line
from arbor_cli.view.steerings import steering_section
from arbor_schemas import build_commands
from arbor_schemas.events import ResultProposed
from arbor_schemas.state import ROOT, State
from arbor_schemas.views import answer, summary
from arbor_schemas.views.accuracy import accuracy_summary
from arbor_schemas.views.ending import stop_cause


def result_lines(state: State, patch_file: Path | None = None) -> list[str]:
    result = state.result
    assert result
    if result.stop_reason == "failed":
        return failure_lines(state)
    if state.started.mode != "tune":
        return [*measuring.result_lines(state), "", *steps.step_lines(state)]
    sections: list[Iterable[str]] = [
        steering_section(state),
        attempts.kept_section(state, result),
        attempts.rejected_section(state),
        attempts.offers_section(state),
        attempts.untried_section(state),
        _gain_section(state, result),
    ]
    if state.spec.goal.metric == "frontier":
        sections.append(frontier.curve_lines(state))
    sections.append(steps.step_lines(state))  # the command comes last, where it is easiest to copy
    if frontier.shown_segments(state):
        sections.append(frontier.command_lines(state, patch_file))
    else:
        sections += [_build_section(state, patch_file), _command_section(state, result)]
    lines = list(
        filter(None, (why_it_ended(state), notices.workload_launch_notice(state), notices.spend_notice(state)))
    )
    for section in sections:
        if section_lines := list(section):
            lines += ["", *section_lines]
    return lines


def failure_lines(state: State) -> list[str]:
    assert state.result
    heading = f"Campaign {state.id} ({state.spec.name}) failed. {state.result.message}"
    return [heading, *last_failure_log(state), *steps.step_lines(state)]


def last_failure_log(state: State) -> list[str]:
    measurements = [trial.measurement for trial in state.trials if trial.measurement]
    failures = [measurement.failure for measurement in measurements if measurement.failure]
    if not failures or not failures[-1].log_tail:
        return []
    return ["The server's log says:", *(f"  {line}" for line in failures[-1].log_tail)]


def why_it_ended(state: State) -> str:
    assert state.result
    spent = f"{wording.duration(state.elapsed)} and {wording.launches(state.launches)}"
    return f"Campaign {state.id} ({state.spec.name}) ended after {spent}: {stop_cause(state)}."


def _gain_section(state: State, result: ResultProposed) -> Iterator[str]:
    """The limits come first: a gain that misses them is of little use."""
    change = answer.device_change(state, result.node)
    yield from headline.limit_lines(state)
    yield from headline.gain_lines(state, change)
    caveats = notices.device_change_notice(change), *notices.workload_notices(state), notices.soak_notice(state)
    yield from filter(None, caveats)
    found = accuracy_summary(state)
    if result.node != ROOT or found["reason"] == "original_varies":
        yield accuracy.accuracy_line(found)


def _build_section(state: State, patch_file: Path | None) -> Iterator[str]:
    serve = state.spec.serve
    settings = state.nodes[summary.best_node(state)].settings
    steps = build_commands.rebuild_commands(serve, settings, str(patch_file) if patch_file else None)
    if steps:
        yield "Arbor has not changed your source tree. To build the result, run:"
    for step in steps:
        yield f"  {shell_line(step, serve.source or '.')}"


def _command_section(state: State, result: ResultProposed) -> Iterator[str]:
    yield from notices.command_notices(state)
    yield "Your command is unchanged:" if result.node == ROOT else "Serve with:"
    yield f"  {shell_line(summary.best_command(state), state.spec.serve.cwd)}"
