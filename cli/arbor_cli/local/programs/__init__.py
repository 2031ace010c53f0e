"""The outside programs that Arbor runs.

Each is looked for in its environment variable, then on PATH, then in the cache. One that is missing is downloaded.
"""

import os
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from arbor_cli.local.programs import cache
from arbor_cli.local.programs.sources import CondaForge, Copy, Debian, Debian13, Source, Unavailable
from arbor_schemas.errors import BadInput, Failed


@dataclass(frozen=True)
class Program:
    variable: str  # the environment variable that can name its path
    sources: tuple[Source, ...]  # tried in order
    remedy: str  # what to tell the user if every source fails
    folder: str = ""  # in the cache, if not its name; a new one replaces what earlier releases fetched


FETCHABLE = {
    "nats-server": Program(
        variable="ARBOR_NATS_SERVER",
        sources=(
            CondaForge("nats-server >=2.10.27,!=2.11.0"),
            Debian13("nats-server"),
            Copy("nats-server"),
            Debian("nats-server"),
        ),
        folder="nats-server-2",
        remedy="Install nats-server 2.10.27 or later (`apt install nats-server`, `brew install nats-server`)",
    ),
    "bwrap": Program(
        variable="ARBOR_BWRAP",
        sources=(CondaForge("bubblewrap"), Debian("bubblewrap")),
        remedy="Install bubblewrap (`apt install bubblewrap`)",
    ),
    "llama-server": Program(
        variable="ARBOR_LLAMA_SERVER",
        sources=(CondaForge("llama.cpp * cpu*"),),
        remedy="Install llama.cpp (`conda install -c conda-forge llama.cpp`, `brew install llama.cpp`)",
    ),
}


def find(name: str) -> Path:
    """The program's path, after downloading it if need be."""
    return installed(name) or cache.ensure(_cache_folder(name), f"bin/{name}", partial(_fetch, name))


def installed(name: str) -> Path | None:
    """Like `find`, but downloads nothing."""
    variable = FETCHABLE[name].variable
    configured = os.environ.get(variable)
    if not configured:
        return _which(name) or _which(_cache_folder(name) / "bin" / name)
    if path := _which(os.path.expanduser(configured)):  # noqa: PTH111 - a Path would drop the "./" of a local file
        return path
    raise BadInput(
        f"{variable} is {configured!r}, which is not an executable file. Set it to {name}'s path, or unset it."
    )


def _which(command: str | Path) -> Path | None:
    found = shutil.which(command)
    return Path(found).absolute() if found else None


def _cache_folder(name: str) -> Path:
    return cache.root() / "programs" / (FETCHABLE[name].folder or name)


def _fetch(name: str, staging: Path) -> None:
    program = FETCHABLE[name]
    reasons = ""
    for source in program.sources:
        cache.print_progress(f"Fetching {name} from {source.title}")
        try:
            return _unpack(source, name, staging)
        except Unavailable as reason:
            reasons += f"  {source.title}: {reason}\n"
    raise Failed(
        f"{name} is not installed, and could not be fetched.\n{reasons}"
        f"{program.remedy}, and put it on PATH or set {program.variable} to its path."
    )


def _unpack(source: Source, name: str, staging: Path) -> None:
    cache.make_empty_folder(staging)
    source.unpack(staging, _cache_folder(name))
    if not _which(staging / "bin" / name):
        raise Unavailable(f"the package holds no {name}")
