"""What two campaigns ran on and found, where they differ, and whether their figures can be set against each other."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from arbor_cli.view import goal_figures
from arbor_schemas.analysis.evidence import reduced_request_count
from arbor_schemas.state import State
from arbor_schemas.views import frontier, summary
from arbor_schemas.views.changes import changes
from arbor_schemas.views.ending import ending

_SECTIONS = ("host", "engine", "workload", "goal")


class Caveat(NamedTuple):
    field: str
    message: str


def side(state: State, running: bool) -> dict[str, Any]:
    survey = state.survey
    before, after = goal_figures.measured_points(state)
    gain = summary.headline_gain(state)
    serve = state.spec.serve
    answer = state.nodes[summary.best_node(state)].settings
    return {
        "campaign": state.id,
        "name": state.spec.name,
        "started_at": state.started_at,
        "mode": state.started.mode,
        "status": summary.status(state, running),
        "ending": ending(state, running),
        "launches": state.launches,
        "host": {
            "hardware": (survey.hardware.name or survey.hardware.kind) if survey else None,
            "memory": (survey and survey.hardware.memory) or None,
            "cores": survey and survey.hardware.cores,
        },
        "engine": {
            "name": survey and survey.engine,
            "version": (survey and survey.version) or None,
            "model": (survey and survey.model) or None,
            "url": state.started.url,
            "command": None if state.started.url else list(serve.command),
            "env": serve.env,
            "rival_command": list(state.started.rival.command) if state.started.rival else None,
        },
        "workload": {
            **state.spec.workload.model_dump(mode="json"),
            "dataset_digest": state.started.inputs.get("prompts"),
            "lighter_load": reduced_request_count(state),
        },
        "goal": {**state.spec.goal.model_dump(mode="json"), "bans": list(state.bans)},
        "changes": changes(state) if state.started.mode == "tune" else [],
        "patches": {task.key: task.patch for task in state.tasks if answer.get(task.key) is True},
        "commands": frontier.segment_rows(state),
        "before": before,
        "after": after,
        "gain": gain.model_dump() if gain else None,
    }


def differing_fields(a: dict[str, Any], b: dict[str, Any]) -> list[str]:
    """Such as `engine.version`."""
    return [f"{name}.{field}" for name in _SECTIONS for field in a[name] if a[name][field] != b[name][field]]


def caveats(a: dict[str, Any], b: dict[str, Any]) -> Iterator[Caveat]:
    """Another engine, version or command is none: that is what people set side by side."""
    for one in a, b:
        if one["before"] is None:
            yield Caveat("before", f"{one['campaign']} has measured nothing")
        elif one["status"] != "finished":
            progress = "has failed" if one["status"] == "failed" else "has not finished"
            yield Caveat("status", f"{one['campaign']} {progress}, so its figures are not a result")
    if a["before"] and b["before"]:
        yield from _other_conditions(a, b)


def _other_conditions(a: dict[str, Any], b: dict[str, Any]) -> Iterator[Caveat]:
    metrics = {a["goal"]["metric"], b["goal"]["metric"]}
    limits_count = metrics & {"capacity", "frontier", "goodput"}
    no_bearing = _without_bearing(metrics, a["workload"], b["workload"])
    for field in differing_fields(a, b):
        section, _, name = field.partition(".")
        if section == "host":
            yield Caveat(field, f"they ran on different hosts ({name})")
        elif field == "engine.model":
            yield Caveat(field, "they serve different models")
        elif field == "workload.dataset_digest":
            yield Caveat(field, "their prompts come from different data")
        elif field == "workload.lighter_load":
            yield Caveat(field, "a run was cut to fewer requests, to fit the time")
        elif section == "workload" and name not in no_bearing:
            yield Caveat(field, f"their workloads differ in {name}")
        elif field == "goal.metric":
            yield Caveat(field, "their goals have different metrics")
        elif field == "goal.limits" and limits_count:
            yield Caveat(field, "their figures count only what is within the limits, and those differ")
    if a["engine"]["url"] or b["engine"]["url"]:
        yield Caveat("engine.url", "the devices of a server that was measured at its URL are not known")


def _without_bearing(metrics: set[str], a: dict[str, Any], b: dict[str, Any]) -> set[str]:
    """The fields of two workloads that leave their figures comparable."""
    fields = {"soak", "request_timeout", "dataset"}  # a dataset counts by its content
    if "frontier" not in metrics:
        fields.add("sweep")
    if metrics <= {"capacity", "frontier"}:
        fields.add("concurrency")  # Arbor chooses it
    if metrics == {"capacity"} and a["rate"] and b["rate"]:
        fields.add("rate")  # it is only where the first launch starts
    return fields
