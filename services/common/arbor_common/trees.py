"""Copies of a source tree, and the patches between them. The user's own tree is only ever read."""

import gzip
import io
import os
import shutil
import subprocess
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

_GIT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C"}
_PACKED_AT = 10**9
_BUILT = ("*.o", "*.so", "*.so.*", "*.a", "*.pyc")


class PatchError(Exception):
    pass


def copy(source: Path, target: Path, builds: bool = True) -> None:
    """With its times, so that a build in it is incremental. A CMake build works only at the path where it was made."""

    def left_out(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if name == ".git" or (not builds and _is_build(Path(folder, name)))]

    shutil.copytree(source, target, symlinks=True, ignore=left_out)


def pack(source: Path) -> bytes:
    """For other hosts, so without its history and CMake builds. The same files give the same bytes."""

    def plain(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        path = source / member.name
        if path.name == ".git" or (path != source and _is_build(path)) or member.isdev():
            return None
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=_PACKED_AT)

    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.add(source, ".", filter=plain)
    return gzip.compress(buffer.getbuffer(), compresslevel=1, mtime=0)


def unpack(data: bytes, target: Path) -> None:
    """Whole or not at all. No file is written outside the target, through a link or otherwise."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent) as draft, tarfile.open(fileobj=io.BytesIO(data)) as archive:
        archive.extractall(tree := Path(draft, "tree"), filter="tar")
        tree.rename(target)


def apply(tree: Path, patch: bytes) -> None:
    """git refuses a path that leaves the tree, or passes through a link."""
    if (done := _apply(tree, patch)).returncode:
        raise PatchError(f"the patch does not apply: {done.stderr.decode(errors='replace').strip()[:500]}")


def applied(tree: Path, patch: bytes) -> bool:
    return (
        _apply(tree, patch, "--check").returncode != 0 and _apply(tree, patch, "--check", "--reverse").returncode == 0
    )


def _apply(tree: Path, patch: bytes, *options: str) -> subprocess.CompletedProcess[bytes]:
    env = {"PATH": os.environ.get("PATH", os.defpath), "GIT_DIR": os.devnull, **_GIT}  # whatever repository is near
    words = ["git", "apply", "--whitespace=nowarn", *options, "-"]
    return subprocess.run(words, input=patch, cwd=tree, env=env, capture_output=True, check=False)


def remember(store: Path) -> list[list[str]]:
    """The commands, to run in a tree, that note its state in `store`."""
    return [[*_git(store), "init", "--quiet"], [*_git(store), "add", "--all", "--force", "--", *_sources()]]


def compare(store: Path) -> list[list[str]]:
    """And those that leave what has changed since in `store / "patch"`. New files that the tree ignores stay out."""
    return [
        [*_git(store), "add", "--intent-to-add", "--ignore-removal", "--", *_sources()],
        [*_git(store), "diff", "--no-renames", "--no-ext-diff", "--no-textconv", f"--output={store / 'patch'}"],
    ]


def _git(store: Path) -> list[str]:
    return [
        "env",
        *map("=".join, _GIT.items()),
        "git",
        f"--git-dir={store}",
        "--work-tree=.",
        "-c",
        "core.compression=0",
    ]


def _sources() -> list[str]:
    """The brackets keep git from complaining that an ignored `build` was named."""
    return [
        ".",
        *(f":(exclude){pattern}" for pattern in _BUILT),
        ":(exclude,glob)[b]uild*/**",
        ":(exclude,glob)**/CMakeFiles/**",
    ]


def _is_build(folder: Path) -> bool:
    return folder.is_dir() and (folder / "CMakeCache.txt").exists()
