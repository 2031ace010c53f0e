"""bubblewrap: no network, no keys, and nothing to write to but a copy of the source and scratch space.

The copy is mounted where the user's own tree lies. So their build folder, their command and an installed Python package
all work unchanged, and nothing is ever patched in place.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/opt/rocm", "/opt/nvidia", "/sys")
_ETC = (
    "ld.so.cache",
    "ld.so.conf",
    "ld.so.conf.d",
    "alternatives",
    "passwd",
    "group",
    "hosts",
    "localtime",
    "nsswitch.conf",
)
_DEVICES = ("nvidia*", "kfd", "dri")
_SCRATCH = 8 << 30  # bytes, for /tmp
HOME = "/tmp/home"
RELAY = Path(__file__).with_name("relay.py")


@cache
def program() -> str | None:
    """bwrap, if it is installed and this host lets it work."""
    if found := shutil.which(os.environ.get("ARBOR_BWRAP") or "bwrap"):
        trial = subprocess.run(
            [found, "--unshare-all", "--ro-bind", "/", "/", "true"], capture_output=True, check=False
        )
        return found if trial.returncode == 0 else None
    return None


def wrap(
    cwd: Path, readable: Iterable[Path], hidden: Iterable[Path], mounts: Iterable[tuple[str, Path, Path]], devices: bool
) -> list[str]:
    """The words to put before a command. Later mounts lie over earlier ones. The whole home is never shown."""
    words = [str(program()), "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    words += ["--proc", "/proc", "--dev", "/dev", "--size", str(_SCRATCH), "--tmpfs", "/tmp", "--dir", HOME]
    narrow = (path for path in readable if not any(wide.is_relative_to(path) for wide in (Path.home(), Path("/tmp"))))
    wanted = {*map(Path, _SYSTEM), *(Path("/etc", name) for name in _ETC), *narrow}
    shown = sorted(path for path in wanted if wanted.isdisjoint(path.parents))
    words += [word for path in shown for word in ("--ro-bind-try", str(path), str(path))]
    covered = (path for path in hidden if path.is_dir() and any(map(path.is_relative_to, shown)))
    words += [word for path in covered for word in ("--tmpfs", str(path))]
    nodes = (node for pattern in _DEVICES for node in Path("/dev").glob(pattern)) if devices else ()
    words += [word for node in nodes for word in ("--dev-bind", str(node), str(node))]
    words += [word for how, path, place in mounts for word in (how, str(path), str(place))]
    return [*words, "--dir", str(cwd), "--chdir", str(cwd), "--remount-ro", "/", "--"]


def toolchains(env: Mapping[str, str], programs: Iterable[str]) -> Iterator[Path]:
    """The folders on PATH, and the whole of each Python or conda environment that holds one of them or a program."""
    folders = [Path(folder) for folder in env.get("PATH", os.defpath).split(os.pathsep) if Path(folder).is_absolute()]
    yield from folders
    yield from (Path(sys.prefix), Path(sys.base_prefix), RELAY)
    for folder in (*folders, *(Path(word).parent for word in programs if Path(word).is_absolute())):
        for prefix in {folder.parent, (folder / "python").resolve().parent.parent}:
            if any((prefix / mark).exists() for mark in ("pyvenv.cfg", "conda-meta")) or any(
                prefix.glob("lib/python3*/os.py")
            ):
                yield prefix


def named(texts: Iterable[str], cwd: Path) -> Iterator[Path]:
    """The files and folders that a command or its variables name, such as the model. Never the working folder."""
    for text in texts:
        for part in filter(None, text.rpartition("=")[2].split(os.pathsep)):
            path = Path(os.path.normpath(cwd / part))
            if os.path.exists(path) and not cwd.is_relative_to(path):  # noqa: PTH110 - a word may be too long a name
                yield from {path, path.resolve()}
