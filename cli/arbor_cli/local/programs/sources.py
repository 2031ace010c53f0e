"""Where a program can be had without root."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar, Protocol

PATIENCE = 3600  # seconds for one step, which may be 200 MB on a slow line

# The system's hooks tend the system's own folders, so they are cleared.
APT_CONFIG = """\
Dir::State::Lists "{state}/lists";
Dir::Cache "{state}/cache";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""


class Unavailable(Exception):
    """Why one source could not supply a program."""


class Source(Protocol):
    title: ClassVar[str]

    def unpack(self, draft: Path, final: Path) -> None:
        """Leave the package's programs in `draft/bin`, able to run once `draft` is renamed to `final`."""


@dataclass(frozen=True)
class CondaForge:
    title: ClassVar[str] = "conda-forge"
    spec: str

    def unpack(self, draft: Path, final: Path) -> None:
        # In a process of its own, the installer's event loop and native threads stay out of the caller's.
        _run(sys.executable, "-m", "arbor_cli.local.programs.conda", self.spec, draft, final, cwd=draft, progress=True)


@dataclass(frozen=True)
class Debian:
    title: ClassVar[str] = "apt"
    package: str

    def unpack(self, draft: Path, final: Path) -> None:
        with TemporaryDirectory() as state:
            _run("dpkg", "-x", self._download(Path(state)), draft, cwd=draft)
        (draft / "bin").mkdir(exist_ok=True)
        for program in draft.glob("usr/*bin/*"):
            (draft / "bin" / program.name).symlink_to(".." / program.relative_to(draft))

    def _download(self, state: Path) -> Path:
        for folder in ("lists/partial", "cache/archives/partial"):
            (state / folder).mkdir(parents=True)
        (state / "apt.conf").write_text(APT_CONFIG.format(state=state))
        _run("apt-get", "-qq", "-c", "apt.conf", "update", cwd=state)
        _run("apt-get", "-qq", "-c", "apt.conf", "download", self.package, cwd=state)
        return next(state.glob("*.deb"))


def _run(*command: str | Path, cwd: Path, progress: bool = False) -> None:
    """Run one step. With `progress`, its standard error is the user's, and it explains a failure on standard output."""
    stderr = None if progress else subprocess.STDOUT
    try:
        subprocess.run(
            command,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            timeout=PATIENCE,
            check=True,
        )
    except subprocess.CalledProcessError as error:
        lines = error.stdout.decode(errors="replace").strip().splitlines()
        raise Unavailable(lines[-1] if lines else f"exit code {error.returncode}") from error
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable(str(error)) from error
