"""A host's state, in files that its servers, its NVML and its AMD SMI all share.

`processes/PID` has a line for each GPU that the process uses: whether it is one of our servers, the GPU, its MIG slice
or -1, its bytes and how busy it is, in percent. A server's file counts only while it is locked, so a killed one frees
its memory.
"""

import fcntl
import json
import os
from pathlib import Path
from typing import NamedTuple

from tests.gpu_host.world import World

MIG_SLICES = 2
WHOLE = -1


class Gpu(NamedTuple):
    number: int
    slice: int = WHOLE

    @property
    def uuid(self):
        prefix = "GPU" if self.slice == WHOLE else "MIG"
        return f"{prefix}-{0xBED00000 + self.number:08x}-0000-4000-8000-{self.slice + 1:012x}"


class Use(NamedTuple):
    pid: int
    is_server: bool
    gpu: Gpu
    bytes: int
    busy: int

    def line(self):
        """Of fixed width, so that it can be written over."""
        return f"{self.is_server:d} {self.gpu.number} {self.gpu.slice} {self.bytes} {self.busy:3d}\n"


class Machine:
    def __init__(self, folder):
        self.folder = Path(folder)
        settings = json.loads((self.folder / "host.json").read_text())
        self.world = World.of(**settings["world"])
        self.gpus = settings["gpus"]
        self.mig = settings["mig"]

    def visible(self, env):
        """As the drivers read these lists: up to the first name that they do not know."""
        gpus = [Gpu(number) for number in range(self.gpus)]
        if self.world.device.vendor == "amd":
            in_runtime = _select(gpus, env.get("ROCR_VISIBLE_DEVICES"))
            return _select(in_runtime, env.get("HIP_VISIBLE_DEVICES", env.get("CUDA_VISIBLE_DEVICES")))
        if not self.mig:
            return _select(gpus, env.get("CUDA_VISIBLE_DEVICES"))
        slices = [Gpu(gpu.number, index) for index in range(MIG_SLICES) for gpu in gpus]
        return _select(slices, env.get("CUDA_VISIBLE_DEVICES"))[:1]  # a process gets only one slice

    def uses(self, gpu):
        return [use for file in (self.folder / "processes").iterdir() for use in _read(file) if use.gpu == gpu]

    def hold(self, pid):
        """Opens and locks a server's file."""
        descriptor = os.open(self.folder / "processes" / str(pid), os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        return descriptor

    def record(self, launch):
        with (self.folder / "ledger.jsonl").open("a") as ledger:
            ledger.write(json.dumps(launch) + "\n")

    def launches(self):
        return [json.loads(line) for line in (self.folder / "ledger.jsonl").read_text().splitlines()]


def _select(gpus, names):
    if names is None:
        return gpus
    selected = []
    for name in map(str.strip, names.split(",")):
        named = [gpu for index, gpu in enumerate(gpus) if name == str(index) or _has_uuid(gpu, name)]
        if not named or named[0] in selected:
            break
        selected.append(named[0])
    return selected


def _has_uuid(gpu, name):
    return "-" in name and gpu.uuid.startswith(name)


def _read(file):
    with file.open() as lines:
        try:
            fcntl.flock(lines, fcntl.LOCK_SH | fcntl.LOCK_NB)
            is_locked = False
        except BlockingIOError:
            is_locked = True
        rows = [map(int, line.split()) for line in lines]
    uses = [Use(int(file.name), bool(ours), Gpu(gpu, part), size, busy) for ours, gpu, part, size, busy in rows]
    return [use for use in uses if is_locked or not use.is_server]
