"""The outside programs that Arbor runs: found by a setting, then on PATH, then in the cache, and fetched if need be."""

import os
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from arbor_cli.local.programs import cache
from arbor_cli.local.programs.sources import CondaForge, Debian, Source, Unavailable
from arbor_schemas.errors import BadInput, Failed


@dataclass(frozen=True)
class Program:
    setting: str
    sources: tuple[Source, ...]  # tried in order
    remedy: str


FETCHABLE = {
    "nats-server": Program(
        setting="ARBOR_NATS_SERVER",
        sources=(CondaForge("nats-server"), Debian("nats-server")),
        remedy="Install nats-server 2.9 or later (`apt install nats-server`, `brew install nats-server`)",
    ),
    "bwrap": Program(
        setting="ARBOR_BWRAP",
        sources=(CondaForge("bubblewrap"), Debian("bubblewrap")),
        remedy="Install bubblewrap (`apt install bubblewrap`)",
    ),
    "llama-server": Program(
        setting="ARBOR_LLAMA_SERVER",
        sources=(CondaForge("llama.cpp * cpu*"),),
        remedy="Install llama.cpp (`conda install -c conda-forge llama.cpp`, `brew install llama.cpp`)",
    ),
}


def find(name: str) -> Path:
    return installed(name) or cache.ensure(_folder(name), f"bin/{name}", partial(_fetch, name))


def installed(name: str) -> Path | None:
    """Like `find`, but fetches nothing."""
    setting = FETCHABLE[name].setting
    if not (chosen := os.environ.get(setting)):
        return _executable(name) or _executable(_folder(name) / "bin" / name)
    if path := _executable(os.path.expanduser(chosen)):  # noqa: PTH111 - a Path would drop the "./" of a local file
        return path
    raise BadInput(f"{setting} is {chosen!r}, which is not an executable file. Set it to {name}'s path, or unset it.")


def _executable(command: str | Path) -> Path | None:
    found = shutil.which(command)
    return Path(found).absolute() if found else None


def _folder(name: str) -> Path:
    return cache.root() / "programs" / name


def _fetch(name: str, draft: Path) -> None:
    program, reasons = FETCHABLE[name], ""
    for source in program.sources:
        cache.print_progress(f"Fetching {name} from {source.title}")
        try:
            return _unpack(source, name, draft)
        except Unavailable as reason:
            reasons += f"  {source.title}: {reason}\n"
    raise Failed(
        f"{name} is not installed, and could not be fetched.\n{reasons}"
        f"{program.remedy}, and put it on PATH or set {program.setting} to its path."
    )


def _unpack(source: Source, name: str, draft: Path) -> None:
    cache.empty(draft)
    source.unpack(draft, _folder(name))
    if not _executable(draft / "bin" / name):
        raise Unavailable(f"the package holds no {name}")
