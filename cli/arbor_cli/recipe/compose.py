"""The answer as a Compose file with one service."""

import os
from pathlib import PurePosixPath
from typing import Any

from arbor_cli.recipe import containers, yaml_text
from arbor_cli.recipe.answers import Answer
from arbor_cli.recipe.base import Options, Recipe, comments
from arbor_cli.recipe.containers.base import HUB_CACHE, Container
from arbor_cli.recipe.docker_run import Mount, Option
from arbor_cli.view.shell import required_variable
from arbor_schemas.secrets import REFERENCE

# The service's key for each further option of `docker run`.
_VALUES = {
    "--ipc": "ipc", "--network": "network_mode", "--user": "user", "--workdir": "working_dir", "--pid": "pid",
    "--restart": "restart", "--memory": "mem_limit", "--cpus": "cpus", "--cpuset-cpus": "cpuset",
    "--hostname": "hostname", "--runtime": "runtime", "--platform": "platform",
}  # fmt: skip
_LISTS = {
    "--device": "devices", "--cap-add": "cap_add", "--cap-drop": "cap_drop", "--security-opt": "security_opt",
    "--group-add": "group_add", "--env-file": "env_file", "--add-host": "extra_hosts", "--label": "labels",
    "--publish": "ports", "--volume": "volumes", "--tmpfs": "tmpfs",
}  # fmt: skip
_SWITCHES = {"--privileged": "privileged", "--init": "init", "--read-only": "read_only"}
_AMD_OPTIONS = (Option("--device", "/dev/kfd"), Option("--device", "/dev/dri"), Option("--group-add", "video"))


def write(answer: Answer, given: Options) -> Recipe:
    container = containers.describe(answer, given)
    service = _service(container)
    notes = list(container.notes)
    options = container.other_options
    if container.gpu_kind == "rocm" and not any(option.name == "--device" for option in options):
        options = [*options, *_AMD_OPTIONS]
        notes.append(
            f"Compose cannot count AMD's GPUs, so the container sees all. It was measured on {container.gpus}."
        )
    if left_out := [option for option in options if not _add_option(service, option, answer.serve.cwd)]:
        notes.append(f"Add these options of your command yourself: {' '.join(map(str, left_out))}")
    if service.get("network_mode") == "host":
        del service["ports"]
    if service.get("ipc") == "host":
        del service["shm_size"]
    if container.references:
        notes.append(f"Export {', '.join(container.references)} first, or use a .env file: this one holds no secret.")
    document: dict[str, Any] = {"services": {container.name: service}}
    if volumes := {mount.source: {"name": mount.source} for mount in container.mounts if mount.is_volume}:
        document["volumes"] = volumes
    return Recipe(answer.title, comments([answer.title, *notes]) + yaml_text.dump(document), tuple(notes))


def _service(container: Container) -> dict[str, Any]:
    address = f"[{container.host_address}]" if ":" in container.host_address else container.host_address
    environment: dict[str, str | None] = {name: _text(value) for name, value in container.env.items()}
    volumes: list[object] = [_volume(mount) for mount in container.mounts]
    if container.needs_hub_cache:
        environment.setdefault("HF_TOKEN", None)  # passed on if it is set
        volumes.append(yaml_text.quoted("${HF_HOME:-~/.cache/huggingface}:" + HUB_CACHE))
    service = {
        "image": _text(container.image),
        "entrypoint": [_text(word) for word in container.entry_point],
        "command": [_text(word) for word in container.args],
        "working_dir": container.folder and _text(container.folder),
        "environment": environment,
        "ports": [_text(f"{address}:{container.host_port}:{container.port}".removeprefix(":"))],
        "shm_size": _text(container.shared_memory),
        "volumes": volumes,
        "deploy": _gpu_reservation(container),
    }
    return {key: value for key, value in service.items() if value}


def _gpu_reservation(container: Container) -> dict[str, Any] | None:
    if container.gpu_kind != "cuda":
        return None
    chosen = [_text(gpu) for gpu in container.chosen_gpus]
    which = {"device_ids": chosen} if chosen else {"count": container.gpus}
    return {"resources": {"reservations": {"devices": [{"driver": "nvidia", **which, "capabilities": ["gpu"]}]}}}


def _volume(mount: Mount) -> dict[str, object]:
    volume: dict[str, object] = {
        "type": "volume" if mount.is_volume else "bind",
        "source": _text(mount.source),
        "target": _text(mount.target),
    }
    return volume | {"read_only": True} if mount.read_only else volume


def _add_option(service: dict[str, Any], option: Option, cwd: str) -> bool:
    """Returns whether a service can hold it."""
    name, value = option
    if name in _SWITCHES:
        service[_SWITCHES[name]] = value != "false"
    elif value is None:
        return False
    elif name in _VALUES:
        service[_VALUES[name]] = _text(value)
    elif name in _LISTS:
        text = os.path.normpath(PurePosixPath(cwd, value)) if name == "--env-file" else value
        service.setdefault(_LISTS[name], []).append(_text(text))
    elif name == "--ulimit" and not REFERENCE.search(value):
        resource, _, limits = value.partition("=")
        soft, _, hard = limits.partition(":")
        service.setdefault("ulimits", {})[resource] = {"soft": int(soft), "hard": int(hard or soft)}
    else:
        return False
    return True


def _text(text: str) -> Any:
    """Compose fills in each ${NAME}, and must refuse an unset one. Any other dollar sign is doubled."""
    parts = REFERENCE.split(text)  # text and names alternate
    filled = (required_variable(part) if index % 2 else part.replace("$", "$$") for index, part in enumerate(parts))
    return yaml_text.quoted("".join(filled))
