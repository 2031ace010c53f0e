"""Which GPUs other programs occupy."""

import asyncio
from collections.abc import Sequence

from arbor_profiler.host import hardware, locks, sensors
from arbor_profiler.host.hardware import Gpu
from arbor_profiler.host.sensors import Reading
from arbor_schemas.spec import Serve
from arbor_schemas.telemetry import GpuStatus

POLL_INTERVAL = 2.0  # seconds
SLACK_BYTES = 256 << 20  # less than any job holds
_MAX_BUSY = 0.15  # share of the time; a desktop stays below it
_BUSY_LAG = 1.0  # seconds for which utilization outlasts the work


def holds_job(reading: Reading) -> bool:
    """Memory tells even where process ids are hidden, and processes where a GPU shares the host's memory."""
    return bool(reading.processes) or reading.used_bytes - reading.system_bytes > SLACK_BYTES


def is_occupied(reading: Reading) -> bool:
    return holds_job(reading) or reading.busy > _MAX_BUSY


def read(gpus: Sequence[Gpu]) -> list[GpuStatus]:
    """Whatever is on the GPUs counts, so the caller should hold their locks."""
    with sensors.open_sensors(gpus) as gpu_sensors:
        readings = [sensor() for sensor in gpu_sensors] or [Reading()] * len(gpus)
    return [_status(gpu, reading) for gpu, reading in zip(gpus, readings, strict=True)]


def look(gpus: Sequence[Gpu], earlier: Sequence[GpuStatus] = ()) -> tuple[GpuStatus, ...]:
    """A GPU whose lock is held has work of Arbor's on it. It keeps its earlier status, or else counts as idle."""
    known = {status.device: status for status in earlier}
    free_before = {gpu for gpu in gpus if locks.is_free(gpu.uuid)}
    statuses = []
    for gpu, status in zip(gpus, read(gpus), strict=True):
        stayed_free = gpu in free_before and locks.is_free(gpu.uuid)
        statuses.append(status if stayed_free else known.get(gpu.uuid, _status(gpu, Reading())))
    return tuple(statuses)


async def on_idle_gpus(serve: Serve) -> Serve | None:
    """The same, with `devices` narrowed to the idle GPUs; None if there are none. The caller holds all their locks."""
    pool = hardware.campaign_gpus(serve)
    if serve.share_devices or not pool:
        return serve
    statuses = await asyncio.to_thread(read, pool)
    if any(status.busy > _MAX_BUSY for status in statuses):  # perhaps with the caller's last command
        await asyncio.sleep(_BUSY_LAG)
        statuses = await asyncio.to_thread(read, pool)
    visible = hardware.server_gpus(serve)
    idle = tuple(visible.index(gpu) for gpu, status in zip(pool, statuses, strict=True) if not status.occupied)
    return serve.model_copy(update={"devices": idle}) if idle else None


def _status(gpu: Gpu, reading: Reading) -> GpuStatus:
    return GpuStatus(
        device=gpu.uuid,
        number=gpu.number,
        mig=gpu.mig,
        occupied=is_occupied(reading),
        used_bytes=int(reading.used_bytes),
        busy=reading.busy,
    )
