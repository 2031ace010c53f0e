"""Keeps a server, and the calls that only ask it about itself, off the GPUs that the campaign may not use."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from arbor_profiler.command import wrappers
from arbor_profiler.errors import Fault
from arbor_profiler.host import hardware, pinning
from arbor_profiler.host.hardware import Gpu
from arbor_schemas.spec import Serve
from arbor_schemas.survey import Survey
from arbor_schemas.telemetry import GpuStatus


class Query(NamedTuple):
    """How to ask an engine about itself. Even a listing of devices opens a context on each."""

    serve: Serve
    hides_all_gpus: bool = False

    def corrected(self, found: Survey) -> Survey:
        """llama.cpp shows its GPU support only by listing GPUs, so an empty list says nothing when all are hidden."""
        if not self.hides_all_gpus or found.engine != "llama.cpp":
            return found
        return found.model_copy(update={"facts": found.facts | {"gpu_offload": True}})


def query_on_idle_gpus(serve: Serve, pool: Sequence[Gpu], statuses: Sequence[GpuStatus]) -> Query:
    idle = [gpu for gpu, status in zip(pool, statuses, strict=True) if not status.occupied]
    shown = idle or (list(pool) if serve.share_devices else [])
    if not pool or shown == _reachable_gpus(serve) or _has_unknown_numbering(serve):
        return Query(serve)
    if inside := hardware.container_gpus(serve):
        shown = [gpu._replace(number=inside.index(gpu)) for gpu in shown]
    visibility = hardware.visibility_variables(shown) if shown else _hiding_variables(pool)
    changes = {"command": pinning.without_own_choice(serve.command, visibility), "env": serve.env | visibility}
    return Query(serve.model_copy(update=changes), hides_all_gpus=not shown)


def check_stays_in_pool(serve: Serve, pool: Sequence[Gpu]) -> None:
    """Raises `Fault` if the server cannot be kept to the pool, since it would run on GPUs that nobody checks."""
    command = pinning.resolved_command(serve)
    is_handed_pool = "CUDA_VISIBLE_DEVICES" in command  # by `-e NAME`, without a value
    picks_among_all = pinning.container_sees_all(command) and pinning.names_gpus(command) and not is_handed_pool
    if not pool or not (picks_among_all or pinning.selects_gpus(command)):
        return
    reachable = _reachable_gpus(serve)
    if set(reachable) <= set(pool):
        return
    allowed = hardware.numbers_of(pool)
    cause = "serve.devices" if serve.devices else "this host's *_VISIBLE_DEVICES"
    raise Fault(
        "host",
        f"the command picks its own GPUs among GPU {hardware.numbers_of(reachable)}, but {cause} allows only GPU "
        f"{allowed}; have it select just those, for a container with --gpus '\"device={allowed.replace(' ', '')}\"'",
    )


def _reachable_gpus(serve: Serve) -> list[Gpu]:
    """What the server sees unless Arbor hides some. The host's variables do not limit a container."""
    command = pinning.resolved_command(serve)
    if pinning.container_gpus(command):
        return hardware.server_gpus(serve)
    inherited = {} if wrappers.container_options(command) else os.environ
    return hardware.visible_gpus(hardware.installed_gpus(), {**inherited, **pinning.environment(serve)})


def _has_unknown_numbering(serve: Serve) -> bool:
    """Whether the variables would reach a container whose GPUs are chosen out of Arbor's sight."""
    command = pinning.resolved_command(serve)
    if wrappers.container_options(command):
        return not pinning.container_sees_all(command) and not pinning.container_gpus(command)
    return bool(serve.stop) and wrappers.ENV in command[1:]


def _hiding_variables(pool: Sequence[Gpu]) -> dict[str, str]:
    """vLLM cannot look up a GPU called -1, and HIP takes an empty list for no limit."""
    if pool[0].kind == "cuda":
        return {"CUDA_VISIBLE_DEVICES": ""}
    return {"HIP_VISIBLE_DEVICES": "-1", "CUDA_VISIBLE_DEVICES": "-1"}
