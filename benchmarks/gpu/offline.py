"""Gathers what a host without a network needs, beside this repository, torch, Triton and transformers."""

import platform
import shutil
import subprocess
import sys
import tarfile
import tomllib
from collections.abc import Collection
from pathlib import Path

from packaging.requirements import Requirement

from arbor_cli.local import programs
from arbor_schemas.errors import BadInput, Failed

ROOT = Path(__file__).parents[2]
# transformers brings the first two. The others serve commands that the benchmark does not use.
_NOT_CARRIED = {"numpy", "huggingface-hub", "anthropic", "duckdb", "gguf", "plotly", "py-rattler"}
_WITHOUT_WHEELS = ("nkeys",)  # pure Python, published only as source
_GLIBC_MINORS = range(17, 35)


def prepare(folder: Path, python_version: str, without: Collection[str]) -> int:
    """Returns the bytes gathered."""
    if folder.exists() and any(folder.iterdir()):
        raise BadInput(f"{folder} is not empty; name a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    _download_wheels(folder / "wheels", python_version, without)
    _pack_programs(folder / "programs.tar.gz")
    (folder / "python-version").write_text(python_version)
    shutil.copyfile(Path(__file__).with_name("offline_run.py"), folder / "run.py")
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _download_wheels(folder: Path, python_version: str, without: Collection[str]) -> None:
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    by_name = {Requirement(text).name: text for text in dependencies}
    if unknown := set(without) - by_name.keys():
        raise BadInput(f"--without names {', '.join(sorted(unknown))}; Arbor needs only {', '.join(by_name)}")
    wanted = [text for name, text in by_name.items() if name not in {*_NOT_CARRIED, *without}]
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in _GLIBC_MINORS)]
    target = [f"--python-version={python_version}", *(f"--platform={tag}_{platform.machine()}" for tag in tags)]
    _pip("wheel", "--no-deps", f"--wheel-dir={folder}", *_WITHOUT_WHEELS)
    _pip("download", "--only-binary=:all:", f"--find-links={folder}", f"--dest={folder}", *target, *wanted)
    for wheel in folder.glob("numpy-*.whl"):  # scipy asks for it
        wheel.unlink()


def _pip(*words: str) -> None:
    command = [sys.executable, "-m", "pip", *words, "--quiet", f"--constraint={ROOT / 'constraints.txt'}"]
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
        raise Failed(f"pip {words[0]} failed; its message is above")


def _pack_programs(file: Path) -> None:
    """git's one file does all that patches need."""
    git = shutil.which("git")
    if git is None:
        raise Failed("git is not on PATH; install it")
    with tarfile.open(file, "w:gz") as archive:
        for path in (programs.find("nats-server"), programs.find("bwrap"), Path(git)):
            archive.add(path.resolve(), arcname=path.name)
