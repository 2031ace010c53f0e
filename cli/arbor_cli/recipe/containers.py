"""The answer as a container, whichever format then describes it."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from arbor_cli.recipe import arguments, config_file, docker_run, paths
from arbor_cli.recipe.answers import Answer
from arbor_cli.recipe.arguments import Argument, ServerCommand
from arbor_cli.recipe.base import Options
from arbor_cli.recipe.docker_run import DockerRun, Mount, Option
from arbor_profiler.engines import ENGINES
from arbor_profiler.host import pinning
from arbor_schemas.errors import BadInput
from arbor_schemas.secrets import REFERENCE
from arbor_schemas.views.handed_back import GPU_CHOICE

HUB_CACHE = "/root/.cache/huggingface"
_IMAGES = {"vllm": "vllm/vllm-openai", "sglang": "lmsysorg/sglang"}  # for NVIDIA's GPUs, with a tag for each release
_RELEASE = re.compile(r"\d+(\.\d+)+(\.post\d+)?")
_DEFAULT_PORTS = {"vllm": "8000", "sglang": "30000", "llama.cpp": "8080"}
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_MODEL_FLAGS = ("--model", "--model-path")
_SHARED_MEMORY = "16g"  # a limit, and no reservation. Tensor parallelism fails on a container's default of 64 MB
_GPU_VARIABLES = (*GPU_CHOICE, "NVIDIA_VISIBLE_DEVICES")
_HOST_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "HOME")
_TRANSLATED = ("--env", "--publish", "--entrypoint", "--shm-size", "--gpus", "--name", "--rm", "--detach", "-d")


@dataclass
class Container:
    name: str
    image: str
    entry_point: list[str]  # empty for the image's own
    args: list[str]
    env: dict[str, str]
    port: int  # that the server listens on
    host_port: int
    host_address: str = ""  # empty for every address
    gpu_kind: str = "cpu"
    gpus: int = 0
    chosen_gpus: list[str] = field(default_factory=list)  # where the user's command names them
    shared_memory: str = _SHARED_MEMORY  # as Docker writes a size
    mounts: list[Mount] = field(default_factory=list)
    folder: str = ""  # where relative paths start
    needs_hub_cache: bool = False
    health_path: str = ""
    other_options: list[Option] = field(default_factory=list)  # of the user's `docker run`
    notes: list[str] = field(default_factory=list)

    @property
    def references(self) -> list[str]:
        """The names of the secrets, and of other variables that the user left to the host."""
        texts = [*self.entry_point, *self.args, *self.env.values()]
        return list(dict.fromkeys(name for text in texts for name in REFERENCE.findall(text)))


def describe(answer: Answer, given: Options) -> Container:
    command = arguments.split(answer.command.words, answer.survey)
    notes = list(answer.notes())
    if file := config_file.read(answer, command, given):
        notes += config_file.edit_notes(file, answer, command)
        command = _with_file_inlined(command, file.arguments(answer.survey))
        notes.append(f"The options of {file.path.name} are among the arguments, so the container needs no such file.")
    run = docker_run.parse(command.words)
    container = _from_docker_run(answer, command, run, given) if run else _from_host(answer, command, given)
    container.notes[:0] = notes
    container.health_path = "/health" if answer.survey.engine in _DEFAULT_PORTS else ""
    _add_gpus(container, answer)
    return container


def _with_file_inlined(command: ServerCommand, from_file: Sequence[Argument]) -> ServerCommand:
    """The command's own arguments win. vLLM wants its model first."""
    own = [argument for argument in command.arguments if argument.name != config_file.CONFIG]
    merged = [argument for argument in from_file if not command.find(argument.name)] + own
    return command._replace(arguments=tuple(sorted(merged, key=lambda argument: argument.name != arguments.MODEL)))


def _from_docker_run(answer: Answer, command: ServerCommand, run: DockerRun, given: Options) -> Container:
    if not run.is_plain_run:
        raise BadInput(
            f"campaign {answer.state.id}'s container is defined outside its command; "
            "--format flags lists what to change there"
        )
    _check_image_is_built(answer, given)
    env = {}
    for assignment in run.values("--env"):
        name, equals, value = assignment.partition("=")
        env[name] = value if equals else "${" + name + "}"
    address, host_port, port = _published(answer, command, run)
    return Container(
        name=_name(answer),
        image=given.image or run.image,
        entry_point=run.values("--entrypoint")[-1:],
        args=list(command.words[command.words.index(run.image) + 1 :]),
        env=env,
        port=port,
        host_port=host_port,
        host_address=address,
        shared_memory=(run.values("--shm-size") or [_SHARED_MEMORY])[-1],
        mounts=[mount if mount.is_volume else _absolute(mount, answer.serve.cwd) for mount in run.mounts],
        other_options=[*_other_options(run, f"{host_port}:{port}")],
    )


def _published(answer: Answer, command: ServerCommand, run: DockerRun) -> tuple[str, int, int]:
    """The host's address and port, and the container's port. The trials' mapping is the one that had `{port}`."""
    written = docker_run.parse(answer.serve.command)
    assert written
    for as_written, mapping in zip(written.values("--publish"), run.values("--publish"), strict=True):
        if "{port}" in as_written and (match := re.fullmatch(r"(?:(.*):)?(\d+):(\d+)(?:/tcp)?", mapping)):
            return match[1] or "", int(match[2]), int(match[3])
    port = _port(answer, command)
    return "", port, port


def _other_options(run: DockerRun, mapping: str) -> Iterator[Option]:
    for option in run.options:
        value = option.value or ""
        selects_gpus = (option.name, value) == ("--runtime", "nvidia") or value.startswith("nvidia.com/gpu")
        is_further_port = option.name == "--publish" and not value.removesuffix("/tcp").endswith(mapping)
        if is_further_port or (option.name not in _TRANSLATED and not selects_gpus):
            yield option


def _absolute(mount: Mount, cwd: str) -> Mount:
    is_relative = mount.source.startswith(".")
    return mount._replace(source=os.path.normpath(PurePosixPath(cwd, mount.source))) if is_relative else mount


def _from_host(answer: Answer, command: ServerCommand, given: Options) -> Container:
    engine = answer.survey.engine
    image = given.image or _engine_image(answer, command)
    port = _port(answer, command)
    env = {name: value for name, value in answer.command.env.items() if name not in _HOST_VARIABLES}
    container = Container(_name(answer), image, [], [], env, port, port)
    if left_out := [name for name in answer.command.env if name in _HOST_VARIABLES]:
        container.notes.append(f"Left out, since the image has its own: {', '.join(left_out)}.")
    if not arguments.shows_all_arguments(command.words, answer.survey):
        container.entry_point, container.args = list(command.words[:1]), list(command.words[1:])
        container.host_address = _LOOPBACK[0]
        container.notes.append(
            "Arbor does not know this program: the image must hold it and its files, and it must listen on 0.0.0.0."
        )
        return container

    listens_on = command.value("--host") or ("" if engine == "vllm" else _LOOPBACK[0])
    container.host_address = "" if listens_on == "0.0.0.0" else listens_on.replace("localhost", _LOOPBACK[0])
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
    model = next(filter(None, map(command.value, _MODEL_FLAGS)), None)
    has_own_cache = "HF_HOME" in container.env or "HF_HUB_CACHE" in container.env
    container.needs_hub_cache = (model not in named or bool(answer.serve.draft_models)) and not has_own_cache


def _with_its_siblings(path: str) -> str:
    """A model in several parts needs their folder. A hub's snapshot is a folder of links to its repository's blobs."""
    if re.search(r"-\d{5}-of-\d{5}\.gguf$", path):
        path = str(PurePosixPath(path).parent)
    return re.sub(r"(/models--[^/]+)/snapshots/.*", r"\1", path)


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


def _engine_image(answer: Answer, command: ServerCommand) -> str:
    _check_image_is_built(answer, Options())
    survey = answer.survey
    is_released = survey.engine in _IMAGES and _RELEASE.fullmatch(survey.version) and not answer.serve.source
    if is_released and survey.hardware.kind == "cuda" and arguments.shows_all_arguments(command.words, survey):
        return f"{_IMAGES[survey.engine]}:v{survey.version}"
    measured = "this server" if survey.engine == "custom" else f"{survey.engine} {survey.version}".strip()
    raise BadInput(f"Arbor knows no image of {measured} for {survey.hardware.kind}; name one with --image")


def _check_image_is_built(answer: Answer, given: Options) -> None:
    if answer.build_steps and not given.image:
        raise BadInput(
            "the answer needs a build of its own (--format shell has the steps); name its image with --image"
        )


def _port(answer: Answer, command: ServerCommand) -> int:
    """Wherever the command had `{port}`, it now has 8000."""
    has_placeholder = any("{port}" in text for text in (*answer.serve.command, *answer.serve.env.values()))
    in_force = "8000" if has_placeholder else answer.survey.settings.get("--port")
    port = str(command.value("--port") or in_force or _DEFAULT_PORTS.get(answer.survey.engine, ""))
    if not port.isdecimal():
        raise BadInput(f"a container needs a fixed port, and the command has {port or 'none'}; use --format shell")
    return int(port)


def _name(answer: Answer) -> str:
    """A DNS label, which suits Compose too."""
    label = re.sub(r"[^a-z0-9]+", "-", answer.state.spec.name.lower())[:50].strip("-")
    return label if label[:1].isalpha() else f"server-{label}".rstrip("-")
