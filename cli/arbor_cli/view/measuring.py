"""What a `bench` or a `compare` measured, in words. The report shows the same lines."""

from collections.abc import Iterator, Sequence

from arbor_cli.view import accuracy, notices, wording
from arbor_cli.view import points as words
from arbor_cli.view.shell import shell_line
from arbor_schemas.analysis import evidence
from arbor_schemas.analysis.soak import is_too_short, retention
from arbor_schemas.events import Gain
from arbor_schemas.spec import Spec
from arbor_schemas.state import State
from arbor_schemas.survey import Survey
from arbor_schemas.views import measuring
from arbor_schemas.views.handed_back import as_written
from arbor_schemas.views.points import Performance, Point

_ACCURACY_RULES = ("accuracy", "task")
_UNKNOWN_AT_URL = (
    "The server was not started here, so its devices, its settings and any other load on it are unknown. "
    "Throughput is the whole server's, and times include the network."
)


def short_outcome(state: State) -> str:
    """For a list of campaigns, and as a heading."""
    if not state.started.rival:
        performance = measuring.benched(state)
        return _point_line(state, performance.point) if performance else "nothing measured"
    gain = state.result.gain if state.result else None
    if gain is None:
        return "B against A: no ratio"
    return ", ".join((f"B is {gain} of A", *_short_caveats(state)))


def result_lines(state: State) -> list[str]:
    """Of a campaign that has ended, and has not failed."""
    runs = wording.count(state.launches, "run") if state.started.url else wording.launches(state.launches)
    heading = f"Campaign {state.id} ({state.spec.name}) took {wording.duration(state.elapsed)} and {runs}."
    return [heading, "", *body_lines(state)]


def body_lines(state: State) -> list[str]:
    sections = _compare_sections(state) if state.started.rival else _bench_sections(state)
    lines: list[str] = []
    for section in filter(None, (*sections, list(_caveats(state)))):
        lines += ["", *section]
    return lines[1:]


def plan_line(state: State) -> str | None:
    """In place of what a budget buys in a search."""
    started = state.started
    if started.rival:
        return f"One launch of A records its answers; {wording.count(started.repeats, 'pair')} of launches follow"
    measured = len(evidence.calibrations(state))
    return f"Measured {measured} of {started.repeats} times" if measured < started.repeats else None


def subjects(state: State) -> dict[str, str]:
    """What was measured, under a heading for each: a URL, or commands as a shell would take them."""
    started = state.started
    if started.url:
        return {"The server": started.url}
    commands = {"A": state.spec.serve, "B": started.rival} if started.rival else {"The command": state.spec.serve}
    return {name: shell_line(as_written(serve), serve.cwd) for name, serve in commands.items()}


def found_lines(state: State) -> Iterator[str]:
    """What the survey found, where that is a URL's model, or two engines or models."""
    survey = state.survey
    if survey and state.started.url:
        others = f" (it lists {survey.facts['models']}; choose with --model)" if "models" in survey.facts else ""
        yield f"The server at {state.started.url} serves {survey.model or 'a model without a name'}{others}."
    elif survey and survey.rival and _server(survey) != _server(survey.rival):
        yield f"A is {_server(survey)}, and B is {_server(survey.rival)}."


def _server(survey: Survey) -> str:
    engine = "a custom server" if survey.engine == "custom" else f"{survey.engine} {survey.version}".strip()
    return f"{engine} with {survey.model}" if survey.model else engine


def _bench_sections(state: State) -> Iterator[list[str]]:
    performance = measuring.benched(state)
    if performance is None:
        return
    yield _table(state, performance.curve, state.spec)
    if sweep := measuring.all_points(state, performance)[len(performance.curve) :]:
        closed_loop = state.spec.workload.model_copy(update={"rate": None})
        yield _table(state, sweep, state.spec.model_copy(update={"workload": closed_loop}))
    yield [*_limit_lines(state, "It", performance), *_bench_extras(state)]


def _bench_extras(state: State) -> Iterator[str]:
    launches = [trial.measurement for trial in evidence.calibrations(state) if trial.measurement]
    first = launches[0]
    if first.task:
        yield f"It scores {first.task.score:.4g} on your task."
    if first.soak and (kept := retention(first)) is not None:
        yield f"It kept {kept:.0%} of its speed under load for {wording.duration(max(1, first.soak.seconds))}."
    elif is_too_short(first):
        yield "Its soak was shorter than one request, and shows nothing; raise workload.soak."
    unit = "run" if state.started.url else "launch"
    if len(launches) == 1:
        yield f"This is one {unit}; --launches 3 shows how much the figures vary."
    else:
        noise = evidence.pooled_noise(state).standard_deviation
        yield f"These are means of {len(launches)}; from one {unit} to the next, the score varies by {noise:.1%}."


def _compare_sections(state: State) -> Iterator[list[str]]:
    before, after = measuring.compared(state)
    arms = {name: arm for name, arm in (("A", before), ("B", after)) if arm}
    if arms:
        rows = [(name, point) for name, arm in arms.items() for point in arm.curve]
        yield _table(state, [point for _, point in rows], state.spec, labels=[name for name, _ in rows])
    limits = [line for name, arm in arms.items() for line in _limit_lines(state, name, arm)]
    yield [*limits, *_gain_lines(state), *_device_lines(before, after), *_accuracy_lines(state)]


def _gain_lines(state: State) -> Iterator[str]:
    gain = state.result.gain if state.result else None
    if gain is None:
        yield f"There is no ratio of B to A. {state.result.message if state.result else ''}".strip()
        return
    count = measuring.pair_count(state)
    basis = f"95% interval {gain.low:.2f} to {gain.high:.2f}, from {wording.count(count, 'pair')} of fresh launches"
    metric = state.spec.goal.metric
    measure = {"frontier": "speed over the whole curve"}.get(metric, metric)
    measure = f"{measure} per device" if metric in ("throughput", "goodput", "capacity") else measure
    times = f"{gain.ratio:.2f}x as fast as A" if "_" in metric else f"{gain.ratio:.2f}x A"
    yield f"B is {times} in {measure} ({basis}). {_verdict(gain)}"
    if count < state.started.repeats:
        yield f"{state.started.repeats} pairs were planned, but the budget or the valid launches ran out."
    ratio = evidence.ratio_with_excluded(state, state.comparisons[0])
    if ratio and evidence.excluded_trials(state, state.comparisons[0]):
        yield f"With the excluded launches, the ratio would be {ratio:.2f}x."


def _verdict(gain: Gain) -> str:
    if gain.low > 1:
        return "B is faster."
    return "B is slower." if gain.high < 1 else "No difference is shown; more --pairs narrow the interval."


def _device_lines(before: Performance | None, after: Performance | None) -> Iterator[str]:
    if before is None or after is None or before.point["devices"] == after.point["devices"]:
        return
    totals = [wording.number(arm.point["throughput"] * arm.point["devices"]) for arm in (after, before)]
    yield (
        f"B takes {wording.count(after.point['devices'], 'device')}, and A {before.point['devices']}. "
        f"One replica of B serves {totals[0]} tokens/s, and one of A {totals[1]}."
    )


def _accuracy_lines(state: State) -> Iterator[str]:
    found = measuring.rival_accuracy(state)
    if found["reason"] == "original_varies":
        yield (
            "B's accuracy could not be checked: A's own answers differ so much between launches that no damage could "
            "show. To check, add a task under goal.accuracy."
        )
    elif found["violations"]:
        yield "B is less accurate than A:"
        yield from (f"  {violation}" for violation in found["violations"])
    elif found["reason"]:
        yield f"B's accuracy was not checked: {accuracy.why_unchecked(found)}."
    elif measuring.pair_count(state):  # or it may have cut its answers short, which the probe does not show
        yield f"B against A: {accuracy.accuracy_line(found)}"
    for rule, detail in measuring.rival_findings(state).items():
        if rule not in (*_ACCURACY_RULES, "device_count"):
            yield f"With B, {detail}."


def _short_caveats(state: State) -> Iterator[str]:
    before, after = measuring.compared(state)
    found = measuring.rival_accuracy(state)
    if found["violations"]:
        yield "less accurate"
    elif not found["checked"]:
        yield "accuracy not checked"
    if before and after and before.point["devices"] != after.point["devices"]:
        yield f"on {wording.count(after.point['devices'], 'device')} instead of {before.point['devices']}"
    if after and state.spec.goal.limits:
        yield "limits met" if after.point["limits_met"] else "limits missed"


def _limit_lines(state: State, subject: str, performance: Performance) -> Iterator[str]:
    spec = state.spec
    point = performance.point
    load = words.load_text(point["load"], spec)
    if not spec.goal.limits:
        return
    if not point["limits_met"]:
        where = f"misses the limits at every load. Even at {load}," if spec.goal.chooses_loads else None
        yield f"{subject} {where or f'misses the limits at {load}:'} {words.why_missed(point, spec)}."
    elif spec.goal.chooses_loads:
        served = f"{wording.number(point['throughput'])} tokens/s per {words.device_name(state)}"
        yield f"{subject} meets the limits up to {load}, with {served}."
    else:
        yield f"{subject} meets the limits at {load}: {words.against_limits(point['latencies'], spec)}."


def _caveats(state: State) -> Iterator[str]:
    if state.result and state.result.message and not state.started.rival:
        yield state.result.message
    yield from found_lines(state)
    if state.started.url:
        yield _UNKNOWN_AT_URL
    if requests := evidence.reduced_request_count(state):
        share = f"{requests} of the workload's {state.spec.workload.requests} requests"
        yield f"Each launch was sent {share}, since the budget has no time for more."
    yield from filter(None, [notices.dataset_notice(state)])
    for trial in measuring.excluded_launches(state):
        yield f"Trial {trial.id} was excluded: {trial.problem_text}."


def _point_line(state: State, point: Point) -> str:
    return words.point_line(point, state.spec, words.device_name(state))


def _table(state: State, points: Sequence[Point], spec: Spec, labels: Sequence[str] = ()) -> list[str]:
    columns, rows = words.table(points, spec, words.device_name(state))
    if labels:
        columns = ["", *columns]
        rows = [[label, *row] for label, row in zip(labels, rows, strict=True)]
    widths = [max(map(len, cells)) for cells in zip(columns, *rows, strict=True)]
    return ["  ".join(map(str.rjust, row, widths)) for row in (columns, *rows)]
