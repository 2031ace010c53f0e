"""Writes a spec as a campaign file, with every default filled in. Reading that file gives the same spec."""

import io
from collections.abc import Sequence
from typing import Any

from ruamel.yaml import YAML

from arbor_cli.campaign_file.commands import escape, join
from arbor_schemas.settings import Value
from arbor_schemas.spec import Goal, Knob, Serve, Spec, Workload
from arbor_schemas.units import format_duration, format_range, format_share


def as_file(spec: Spec) -> dict[str, Any]:
    return {
        "name": spec.name,
        "serve": _serve(spec.serve),
        "workload": _workload(spec.workload),
        "goal": _goal(spec.goal),
        "budget": {**spec.budget.model_dump(), "time": format_duration(spec.budget.time)},
        "models": spec.models.model_dump(),
        "knobs": [_knob(knob) for knob in spec.knobs],
    }


def as_yaml(spec: Spec) -> str:
    yaml = YAML()
    yaml.width = 10**6  # a command stays on one line
    yaml.indent(sequence=4, offset=2)
    text = io.StringIO()
    yaml.dump(as_file(spec), text)
    return text.getvalue()


def _serve(serve: Serve) -> dict[str, Any]:
    return serve.model_dump(mode="json") | {
        "command": join(serve.command),
        "env": {name: escape(value) for name, value in serve.env.items()},
        "ready_timeout": format_duration(serve.ready_timeout),
        "stop": _optional_command(serve.stop),
        "profile": _optional_command(serve.profile),
        "build": [list(map(escape, words)) for words in serve.build],
        "microbench": _optional_command(serve.microbench),
    }


def _workload(workload: Workload) -> dict[str, Any]:
    return workload.model_dump(mode="json") | {
        "input_tokens": format_range(workload.input_tokens),
        "output_tokens": format_range(workload.output_tokens),
        "request_timeout": format_duration(workload.request_timeout),
        "soak": format_duration(workload.soak) if workload.soak else None,
    }


def _goal(goal: Goal) -> dict[str, Any]:
    accuracy = goal.accuracy.model_dump(mode="json") | {
        "command": _optional_command(goal.accuracy.command),
        "max_drop": format_share(goal.accuracy.max_drop),
    }
    return goal.model_dump(mode="json") | {
        "target_gain": format_share(goal.target_gain) if goal.target_gain else goal.target_gain,
        "limits": {name: format_duration(seconds) for name, seconds in goal.limits.items()},
        "accuracy": accuracy,
    }


def _knob(knob: Knob) -> dict[str, Any]:
    target = knob.model_dump(include={"flag", "env", "build"}, exclude_none=True)
    return {**target, "default": _knob_value(knob.default), "values": [_knob_value(value) for value in knob.values]}


def _optional_command(words: Sequence[str] | None) -> str | None:
    return join(words) if words else None


def _knob_value(value: Value | None) -> Value | None:
    return escape(value) if isinstance(value, str) else value
