"""What this host lacks, and how to get it."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Sequence

from arbor_profiler.host import hardware, sensors
from arbor_profiler.host.hardware import Gpu
from arbor_schemas.survey import HostNote

PINNED_GPUS = HostNote(
    subject="pinned_gpus",
    problem="The command chooses its own GPUs, so each launch waits until all that it could reach are idle.",
    remedy="To let Arbor choose, take the GPUs' numbers out of the command, and give a container `--gpus all`.",
)


def fewer_gpus(used: int, visible: int) -> HostNote:
    return HostNote(
        subject="fewer_gpus",
        problem=f"This server takes every GPU that it sees, so each launch is shown {used} of the {visible}.",
        remedy="Deploy the result on as many, or choose the GPUs with serve.devices once they are idle.",
    )


def missing_tools(gpus: Sequence[Gpu], may_be_python: bool) -> list[HostNote]:
    notes = []
    pip = f"{sys.executable} -m pip install"
    if gpus and gpus[0].kind == "rocm" and (error := sensors.amd_smi_error(gpus)):
        problem = f"AMD SMI cannot be used ({error}), so the GPUs' temperature, power and ECC errors are not read."
        remedy = f"Install the one that comes with ROCm: {pip} /opt/rocm/share/amd_smi"
        notes.append(HostNote(subject="amdsmi", problem=problem, remedy=remedy))
    if not gpus and hardware.system_path("dev/nvidiactl").exists() and not hardware.installed_gpus():
        problem = "NVIDIA's driver is loaded, but NVML shows no GPU, so this host is taken for a CPU."
        remedy = "Make nvidia-smi work here. In a container, add `utility` to NVIDIA_DRIVER_CAPABILITIES."
        notes.append(HostNote(subject="nvml", problem=problem, remedy=remedy))
    folders = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
    if may_be_python and not shutil.which("py-spy", path=folders):
        problem = "py-spy is missing, so a server's Python code cannot be sampled for a profile."
        notes.append(HostNote(subject="py-spy", problem=problem, remedy=f"Install it: {pip} py-spy"))
    return notes
