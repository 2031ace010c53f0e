"""The package repositories from which a program can be installed without root."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar, Protocol

_STEP_TIMEOUT = 3600  # seconds for one step, which may be 200 MB on a slow line

# apt's hooks write to system folders, so they are cleared.
APT_CONFIG = """\
Dir::State::Lists "{state}/lists";
Dir::Cache "{state}/cache";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""


class Unavailable(Exception):
    """One source could not supply a program. The message says why."""


class Source(Protocol):
    title: ClassVar[str]

    def unpack(self, staging: Path, final: Path) -> None:
        """Leave the package's programs in `staging/bin`, able to run once `staging` is renamed to `final`."""


@dataclass(frozen=True)
class CondaForge:
    title: ClassVar[str] = "conda-forge"
    spec: str

    def unpack(self, staging: Path, final: Path) -> None:
        # In a process of its own, the installer's event loop and native threads stay out of the caller's.
        installer = (sys.executable, "-m", "arbor_cli.local.programs.conda")
        _run(*installer, self.spec, staging, final, cwd=staging, show_progress=True)


@dataclass(frozen=True)
class Debian:
    title: ClassVar[str] = "apt"
    package: str

    def unpack(self, staging: Path, final: Path) -> None:
        with TemporaryDirectory() as state:
            archive = self._download(Path(state))
            _run("dpkg", "-x", archive, staging, cwd=staging)
        (staging / "bin").mkdir(exist_ok=True)
        for program in staging.glob("usr/*bin/*"):
            (staging / "bin" / program.name).symlink_to(".." / program.relative_to(staging))

    def _download(self, state: Path) -> Path:
        for folder in ("lists/partial", "cache/archives/partial"):
            (state / folder).mkdir(parents=True)
        (state / "apt.conf").write_text(APT_CONFIG.format(state=state))
        _run("apt-get", "-qq", "-c", "apt.conf", "update", cwd=state)
        _run("apt-get", "-qq", "-c", "apt.conf", "download", self.package, cwd=state)
        return next(state.glob("*.deb"))


def _run(*command: str | Path, cwd: Path, show_progress: bool = False) -> None:
    """Raises Unavailable with the command's last line of output. `show_progress` passes its standard error through."""
    stderr = None if show_progress else subprocess.STDOUT
    try:
        subprocess.run(
            command,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            timeout=_STEP_TIMEOUT,
            check=True,
        )
    except subprocess.CalledProcessError as error:
        lines = error.stdout.decode(errors="replace").strip().splitlines()
        raise Unavailable(lines[-1] if lines else f"exit code {error.returncode}") from error
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable(str(error)) from error
