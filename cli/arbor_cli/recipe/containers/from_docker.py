"""The container that the user's own `docker run` starts."""

import os
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from arbor_cli.recipe import docker_run
from arbor_cli.recipe.answers import Answer
from arbor_cli.recipe.arguments import ServerCommand
from arbor_cli.recipe.base import Options
from arbor_cli.recipe.containers.base import (
    SHARED_MEMORY,
    Container,
    check_image_is_built,
    name_for,
    port_of,
)
from arbor_cli.recipe.docker_run import DockerRun, Mount, Option
from arbor_profiler.command import wrappers
from arbor_schemas.errors import BadInput

_TRANSLATED = ("--env", "--publish", "--entrypoint", "--shm-size", "--gpus", "--name", "--rm", "--detach", "-d")


def describe(answer: Answer, command: ServerCommand, run: DockerRun, given: Options) -> Container:
    if not run.is_plain_run:
        raise BadInput(
            f"campaign {answer.state.id}'s container is defined outside its command; "
            "--format flags lists what to change there"
        )
    check_image_is_built(answer, given)
    env = {}
    for assignment in run.values("--env"):
        name, equals, value = assignment.partition("=")
        env[name] = value if equals else "${" + name + "}"
    address, host_port, port = _published(answer, command, run)
    return Container(
        name=name_for(answer),
        image=given.image or run.image,
        entry_point=run.values("--entrypoint")[-1:],
        args=list(command.words[wrappers.index_after_image(command.words) :]),
        env=env,
        port=port,
        host_port=host_port,
        host_address=address,
        shared_memory=(run.values("--shm-size") or [SHARED_MEMORY])[-1],
        mounts=[mount if mount.is_volume else _absolute(mount, answer.serve.cwd) for mount in run.mounts],
        other_options=[*_other_options(run, f"{host_port}:{port}")],
    )


def _published(answer: Answer, command: ServerCommand, run: DockerRun) -> tuple[str, int, int]:
    """The host's address and port, and the container's port. The trials' mapping is the one that had `{port}`."""
    written = docker_run.parse(answer.serve.command)
    assert written
    for as_written, mapping in zip(written.values("--publish"), run.values("--publish"), strict=True):
        if "{port}" in as_written and (match := re.fullmatch(r"(?:(.*):)?(\d+):(\d+)(?:/tcp)?", mapping)):
            return (match[1] or "").strip("[]"), int(match[2]), int(match[3])
    port = port_of(answer, command)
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
