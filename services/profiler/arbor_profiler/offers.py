"""Whether this host can serve a campaign, and with which devices."""

import hashlib
import shutil
import socket
from pathlib import Path

from arbor_profiler.dispatch import width
from arbor_profiler.engines import ENGINES
from arbor_profiler.errors import Fault
from arbor_profiler.host import hardware, locks
from arbor_profiler.process.launcher import Launcher
from arbor_schemas.events import DevicesOffered
from arbor_schemas.spec import Serve
from arbor_schemas.state import State
from arbor_schemas.survey import Survey


def check_command(serve: Serve) -> None:
    """The operator's machine could not, where the profilers run elsewhere."""
    if not Path(serve.cwd).is_dir():
        raise Fault("host", f"there is no folder {serve.cwd}")
    launcher, word = Launcher.of(serve), serve.command[0]
    program = launcher.resolve(word)
    found = shutil.which(launcher.cwd / program if "/" in program else program, path=launcher.environment.get("PATH"))
    if not found and "{" not in program:
        raise Fault("host", f"there is no program {word}")


def check_hardware(serve: Serve, found: Survey) -> None:
    own = found.hardware
    if own.kind != "cpu" and (needed := ENGINES[found.engine].devices(found, found.settings)) > own.devices:
        raise Fault("host", f"the command takes {needed} GPUs, and this host has {own.devices}")
    described = " ".join((own.kind, own.name, *own.features))
    if not all(word in described.lower() for word in (serve.hardware or "").lower().split()):
        raise Fault("host", f"serve.hardware asks for {serve.hardware}, and this host has {own.name} ({own.kind})")


def offer(state: State, own: Survey) -> DevicesOffered:
    assert state.survey
    if obstacle := _difference(own, state.survey):
        return DevicesOffered(obstacle=obstacle)
    devices = tuple(map(_public, hardware.lock_names(state)))
    if len(devices) < (needed := width(state, {})):
        return DevicesOffered(obstacle=f"the command takes {needed} GPUs, and this host has {len(devices)}")
    return DevicesOffered(devices=devices, slots=len(devices) // needed)


def _difference(own: Survey, first: Survey) -> str:
    """From the host that the campaign began on. A result holds for one engine and one model on one kind of device."""
    ours, theirs = _traits(own), _traits(first)
    if first.sandbox and not own.sandbox:
        return "it has no sandbox for patches"
    unlike = (f"its {name} is {ours[name]}, not {theirs[name]}" for name in ours if ours[name] != theirs[name])
    return next(unlike, "")


def _traits(survey: Survey) -> dict[str, str]:
    device = survey.hardware
    return {
        "device": f"{device.name} with {device.cores} cores" if device.kind == "cpu" else device.name,
        "engine": f"{survey.engine} {survey.version}".strip(),
        "model": survey.model or "unknown",
    }


def _public(lock: str) -> str:
    """A GPU's name is unique. A processor is known by its host, and by the locks that guard it there."""
    if lock != locks.CPU:
        return lock
    return f"{lock}@{socket.gethostname()}-{hashlib.sha256(bytes(locks.folder())).hexdigest()[:4]}"
