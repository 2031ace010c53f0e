"""Load points and latency limits in words. Each figure carries its name and its unit."""

from collections.abc import Iterable, Mapping, Sequence

from arbor_cli.view import wording
from arbor_schemas.analysis import metrics
from arbor_schemas.spec import Goal, Latency, Spec
from arbor_schemas.state import State, Trial
from arbor_schemas.views.points import Point


def device_name(state: State) -> str:
    if state.started.url:  # whose devices are unknown
        return "server"
    return "GPU" if state.survey and state.survey.hardware.kind != "cpu" else "device"


def load_unit(spec: Spec) -> str:
    return "requests a second" if spec.workload.rate else "requests at once"


def load_number(load: float | None) -> str:
    return "-" if load is None else f"{load:,.4g}"


def load_text(load: float | None, spec: Spec) -> str:
    unit = load_unit(spec)
    return f"{load_number(load)} {unit.replace('requests', 'request') if load == 1 else unit}"


def load_range(loads: tuple[float, ...], spec: Spec) -> str:
    highest = load_text(loads[-1], spec)
    return highest if len(loads) == 1 else f"{load_number(loads[0])} to {highest}"


def latency_name(name: str) -> str:
    """`ttft_p95` becomes `TTFT p95`."""
    latency, _, statistic = name.partition("_")
    return f"{latency.upper()} {statistic}"


def metric_name(goal: Goal) -> str:
    """To stand before a score."""
    if goal.metric == "frontier":
        return "mean over the curve"
    return goal.metric if wording.is_rate(goal) else latency_name(goal.metric)


def latencies_text(seconds: Mapping[Latency, float]) -> str:
    return _listed(f"{latency_name(name)} {wording.milliseconds(value)}" for name, value in seconds.items())


def _listed(items: Iterable[str]) -> str:
    *others, last = list(items) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def missed_limits(point: Point, spec: Spec) -> dict[Latency, float]:
    return {name: seconds for name, seconds in point["latencies"].items() if seconds > spec.goal.limits[name]}


def against_limits(seconds: Mapping[Latency, float], spec: Spec) -> str:
    """As in `TPOT p95 is 60 ms against a limit of 50 ms`."""
    limits = spec.goal.limits
    return _listed(
        f"{latency_name(name)} is {wording.milliseconds(value)} against a limit of {wording.milliseconds(limits[name])}"
        for name, value in seconds.items()
    )


def why_missed(point: Point, spec: Spec) -> str:
    return against_limits(missed_limits(point, spec), spec) or "requests fail, or their queue keeps growing"


def limits_verdict(point: Point, spec: Spec) -> str:
    """Empty if there are no limits, and nothing went wrong."""
    if not point["limits_met"]:
        return f"limits missed ({why_missed(point, spec)})" if spec.goal.limits else why_missed(point, spec)
    return "limits met" if spec.goal.limits else ""


def point_line(point: Point, spec: Spec, device: str = "device") -> str:
    parts = [
        load_text(point["load"], spec),
        f"{wording.number(point['throughput'])} tokens/s per {device}",
        f"TTFT p95 {wording.milliseconds(point['ttft_p95'])}",
        f"TPOT p95 {wording.milliseconds(point['tpot_p95'])}",
        limits_verdict(point, spec),
    ]
    return ", ".join(filter(None, parts))


def table(points: Sequence[Point], spec: Spec, device: str = "device") -> tuple[list[str], list[list[str]]]:
    """The columns, and a row for each point."""
    columns = [load_unit(spec), f"tokens/s per {device}", "tokens/s per user", "TTFT p95", "TPOT p95", "limits"]
    rows = [
        [
            load_number(point["load"]),
            wording.number(point["throughput"]),
            wording.number(point["user_speed"]),
            wording.milliseconds(point["ttft_p95"]),
            wording.milliseconds(point["tpot_p95"]),
            "met" if point["limits_met"] else "missed",
        ]
        for point in points
    ]
    return (columns, rows) if spec.goal.limits else (columns[:-1], [row[:-1] for row in rows])


def launch_score(trial: Trial, spec: Spec) -> str:
    """A launch's score. That of a server with no capacity only guides the search, and is not a speed."""
    measurement = trial.measurement
    assert measurement is not None
    if trial.partial:
        return f"only {load_range(trial.order.loads, spec)}"
    score = wording.score(metrics.score(measurement, spec.goal), spec.goal)
    if spec.goal.metric != "capacity":
        return score if spec.goal.metric == "throughput" else f"{metric_name(spec.goal)} {score}"
    run = measurement.runs[0]
    return f"{score} at {load_number(run.load)}" if metrics.limits_hold(run, spec.goal.limits) else "no capacity"
