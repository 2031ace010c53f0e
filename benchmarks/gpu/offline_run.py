"""Runs the GPU benchmark from what `--prepare` gathered. It needs only the standard library, and installs nothing.

Usage, in the repository's root, with the Python that has torch: python FOLDER/run.py [the benchmark's options]
"""

import os
import site
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import venv
import zipfile
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
VERSION = "{}.{}".format(*sys.version_info)


def make_environment(prefix: Path, root: Path) -> None:
    """It sees the carried wheels first, then Arbor's source, then this Python's own packages."""
    venv.create(prefix, symlinks=True)
    packages = prefix / f"lib/python{VERSION}/site-packages"
    for wheel in FOLDER.glob("wheels/*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(packages)
    wheel_target = tomllib.loads((root / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    sources = [str((root / package).parent) for package in wheel_target["packages"]]
    (packages / "arbor.pth").write_text("\n".join([*sources, *site.getsitepackages(), site.getusersitepackages()]))


def main() -> int:
    prepared_for = (FOLDER / "python-version").read_text()
    if prepared_for != VERSION:
        sys.exit(f"The wheels are for Python {prepared_for}; prepare them again with --python-version {VERSION}")
    if not Path("benchmarks/gpu").is_dir():
        sys.exit("Run this in the root of Arbor's repository")
    with tempfile.TemporaryDirectory(prefix="arbor-offline-") as name:
        prefix = Path(name)
        make_environment(prefix, Path.cwd())
        with tarfile.open(FOLDER / "programs.tar.gz") as archive:
            archive.extractall(prefix / "programs", filter="data")
        path = os.pathsep.join([os.environ.get("PATH", os.defpath), str(prefix / "programs")])  # the host's own first
        command = [str(prefix / "bin/python"), "-m", "benchmarks.gpu", "--python", sys.executable, *sys.argv[1:]]
        return subprocess.run(command, env=os.environ | {"PATH": path}, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
