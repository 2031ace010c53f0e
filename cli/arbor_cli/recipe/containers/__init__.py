"""The answer as a container, whichever format then describes it."""

import re
from collections.abc import Iterator, Sequence

from arbor_cli.campaign_file.container_ports import DEFAULT_PORTS
from arbor_cli.recipe import arguments, config_file, docker_run
from arbor_cli.recipe.answers import Answer
from arbor_cli.recipe.arguments import Argument, ServerCommand
from arbor_cli.recipe.base import Options
from arbor_cli.recipe.containers import from_docker, from_host
from arbor_cli.recipe.containers.base import Container
from arbor_profiler.host import pinning
from arbor_schemas.secrets import REFERENCE
from arbor_schemas.survey import Survey
from arbor_schemas.views.handed_back import GPU_CHOICE

_GPU_VARIABLES = (*GPU_CHOICE, "NVIDIA_VISIBLE_DEVICES")


def describe(answer: Answer, given: Options) -> Container:
    command = arguments.split(answer.command.words, answer.survey)
    notes = list(answer.notes())
    if file := config_file.read(answer, command, given):
        notes += config_file.edit_notes(file, answer, command)
        command = _with_file_inlined(command, file.arguments(answer.survey))
        notes.append(f"The options of {file.path.name} are among the arguments, so the container needs no such file.")
    if run := docker_run.parse(command.words):
        container = from_docker.describe(answer, command, run, given)
    else:
        container = from_host.describe(answer, command, given)
    container.notes += _image_notes(container.image, answer.survey, given)
    container.notes[:0] = notes
    container.health_path = "/health" if answer.survey.engine in DEFAULT_PORTS else ""
    _add_gpus(container, answer)
    return container


def _image_notes(image: str, survey: Survey, given: Options) -> Iterator[str]:
    measured = f"{survey.engine} {survey.version}" if survey.version else "the engine that was measured"
    tag = image.rpartition("/")[2].partition(":")[2]
    if not REFERENCE.search(image) and (not tag or tag.startswith(("latest", "nightly"))):
        yield f"The image {image} can change under you. Pin one that has {measured}."
    elif given.image and survey.version:
        yield f"It was measured with {measured}; with another release in the image, the gain may differ."


def _with_file_inlined(command: ServerCommand, from_file: Sequence[Argument]) -> ServerCommand:
    """The command's own arguments win. vLLM wants its model first."""
    own = [argument for argument in command.arguments if argument.name != config_file.CONFIG]
    merged = [argument for argument in from_file if not command.find(argument.name)] + own
    return command._replace(arguments=tuple(sorted(merged, key=lambda argument: argument.name != arguments.MODEL)))


def _add_gpus(container: Container, answer: Answer) -> None:
    """The container is given its GPUs, and numbers them anew, so no variable may choose among them."""
    variables = {name: container.env.pop(name) for name in _GPU_VARIABLES if name in container.env}
    container.gpu_kind = answer.survey.hardware.kind
    if container.gpu_kind == "cpu":
        return
    container.gpus = answer.devices
    words = answer.command.words
    listed = pinning.container_gpus(words) if re.search(r"(device|DEVICES|/gpu)=", " ".join(words)) else None
    chosen = (listed or variables.get("CUDA_VISIBLE_DEVICES", "")).split(",")
    if container.gpu_kind == "cuda" and all(chosen) and len(chosen) >= container.gpus:
        if listed and re.fullmatch(r"[\d,]+", within := variables.get("CUDA_VISIBLE_DEVICES", "")):
            chosen = [chosen[int(number)] for number in within.split(",") if int(number) < len(chosen)]
        container.chosen_gpus = chosen[: container.gpus]
    elif variables.keys() - {"CUDA_DEVICE_ORDER"}:
        container.notes.append(f"Left out, since a container numbers its GPUs anew: {', '.join(variables)}.")
