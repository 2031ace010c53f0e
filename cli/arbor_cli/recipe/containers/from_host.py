"""A container for a server that was measured outside one."""

import os
import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from arbor_cli.recipe import arguments, paths
from arbor_cli.recipe.answers import Answer
from arbor_cli.recipe.arguments import ServerCommand
from arbor_cli.recipe.base import Options
from arbor_cli.recipe.containers.base import (
    Container,
    check_image_is_built,
    name_for,
    port_of,
)
from arbor_cli.recipe.docker_run import Mount
from arbor_profiler.engines import ENGINES
from arbor_profiler.host.ports import LOOPBACK
from arbor_schemas.errors import BadInput
from arbor_schemas.secrets import REFERENCE

_IMAGES = {"vllm": "vllm/vllm-openai", "sglang": "lmsysorg/sglang"}  # for NVIDIA's GPUs, with a tag for each release
_RELEASE = re.compile(r"\d+(\.\d+)+(\.post\d+)?")
_ADDRESSES = {"0.0.0.0": "", "::": "", "localhost": LOOPBACK}  # as a port is published on them
_MODEL_FLAGS = ("--model", "--model-path")
_HOST_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "HOME")


def describe(answer: Answer, command: ServerCommand, given: Options) -> Container:
    engine = answer.survey.engine
    image = given.image or _engine_image(answer, command)
    port = port_of(answer, command)
    env = {name: value for name, value in answer.command.env.items() if name not in _HOST_VARIABLES}
    container = Container(name_for(answer), image, [], [], env, port, port)
    if left_out := [name for name in answer.command.env if name in _HOST_VARIABLES]:
        container.notes.append(f"Left out, since the image has its own: {', '.join(left_out)}.")
    if not arguments.shows_all_arguments(command.words, answer.survey):
        container.entry_point, container.args = list(command.words[:1]), list(command.words[1:])
        container.host_address = LOOPBACK
        container.notes.append(
            "Arbor does not know this program: the image must hold it and its files, and it must listen on 0.0.0.0."
        )
        return container

    listens_on = command.value("--host") or ("" if engine == "vllm" else LOOPBACK)
    container.host_address = _ADDRESSES.get(listens_on, listens_on)
    others = [argument for argument in command.arguments if argument.name not in ("--host", "--port")]
    container.args = [*arguments.flatten(others), "--host", "0.0.0.0", "--port", str(port)]
    container.entry_point, launcher = _entry_point(command.program, engine, image)
    if launcher:
        container.notes.append(f"It was measured under `{' '.join(launcher)}`, which the container does not run.")
    _add_files(container, answer, command)
    return container


def _entry_point(program: Sequence[str], engine: str, image: str) -> tuple[list[str], Sequence[str]]:
    """The engine's program as an image has it, and what the user's command had before it."""
    start = max(index for index in range(len(program)) if ENGINES[engine].program_end(program[index:]))
    first, *rest = program[start:]
    if first == "-m":
        return ["python3", first, *rest], program[: start - 1]
    is_image_entry_point = "ggml-org/llama.cpp" in image  # which is not on its PATH
    return [] if is_image_entry_point else [PurePosixPath(first).name, *rest], program[:start]


def _add_files(container: Container, answer: Answer, command: ServerCommand) -> None:
    """Each is mounted at its own path, so that no argument changes: clients name the model by its path."""
    cwd = answer.serve.cwd
    named = [text for text in paths.values_of(command.arguments) if paths.is_path(text, cwd)]
    in_variables = [text for text in container.env.values() if text.startswith(("/", "./"))]
    written_to = {*in_variables, command.value("--download-dir"), command.value("--slot-save-path")}
    root = cwd if cwd.startswith("/") else "/workspace"
    mounts: dict[str, Mount] = {}
    for text in (*named, *in_variables):
        path = _with_its_siblings(text)
        source, target = (os.path.normpath(PurePosixPath(folder, path)) for folder in (cwd, root))
        source = source if source.startswith(("/", ".")) else f"./{source}"
        mounts[target] = Mount(source, target, read_only=text not in written_to)
        if not text.startswith("/"):
            container.folder = root
    container.mounts = list(mounts.values())
    if unknown := [text for text in paths.values_of(command.arguments) if re.match(rf"{REFERENCE.pattern}/", text)]:
        container.notes.append(f"Mount these yourself, since a variable says where they are: {', '.join(unknown)}.")
    model = next(filter(None, map(command.value, _MODEL_FLAGS)), None)
    has_own_cache = "HF_HOME" in container.env or "HF_HUB_CACHE" in container.env
    container.needs_hub_cache = (model not in named or bool(answer.serve.draft_models)) and not has_own_cache


def _with_its_siblings(path: str) -> str:
    """A model in several parts needs their folder. A hub's snapshot is a folder of links to its repository's blobs."""
    if re.search(r"-\d{5}-of-\d{5}\.gguf$", path):
        path = str(PurePosixPath(path).parent)
    return re.sub(r"(/models--[^/]+)/snapshots/.*", r"\1", path)


def _engine_image(answer: Answer, command: ServerCommand) -> str:
    check_image_is_built(answer, Options())
    survey = answer.survey
    is_released = survey.engine in _IMAGES and _RELEASE.fullmatch(survey.version) and not answer.serve.source
    if is_released and survey.hardware.kind == "cuda" and arguments.shows_all_arguments(command.words, survey):
        return f"{_IMAGES[survey.engine]}:v{survey.version}"
    measured = "this server" if survey.engine == "custom" else f"{survey.engine} {survey.version}".strip()
    raise BadInput(f"Arbor knows no image of {measured} for {survey.hardware.kind}; name one with --image")
