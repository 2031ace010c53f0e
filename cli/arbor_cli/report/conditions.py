"""What was served, on what, and under which load."""

from collections.abc import Iterator

from arbor_cli.view import points, wording
from arbor_schemas.state import State


def condition_sentences(state: State) -> Iterator[str]:
    spec, survey = state.spec, state.survey
    if survey and not state.started.url:
        hardware = survey.hardware
        is_cpu = hardware.kind == "cpu"
        size = wording.count(hardware.cores, "core") if is_cpu else wording.count(hardware.devices, "device")
        engine = "a custom server" if survey.engine == "custom" else f"{survey.engine} {survey.version}".strip()
        host = f"{hardware.name or hardware.kind} ({size})"
        served = f"{survey.model} on {engine}" if survey.model else engine
        yield f"The setup is {served}, with {host}."
    workload = spec.workload
    if workload.dataset:
        prompts = "from a dataset of prompts"
    else:
        prompts = f"with {_range(workload.input_tokens)} tokens in and {_range(workload.output_tokens)} out"
    if spec.goal.chooses_loads:
        yield f"Each launch was measured at several loads, counted in {points.load_unit(spec)}, {prompts}."
    else:
        yield f"The load is {points.load_text(workload.rate or workload.concurrency, spec)}, {prompts}."


def _range(ends: tuple[int, int]) -> str:
    return " to ".join(map(str, dict.fromkeys(ends)))
