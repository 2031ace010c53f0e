"""The package repositories from which a program can be installed without root."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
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
# None of the host's sources, pins or exemptions from signatures apply.
_OWN_SOURCES_CONFIG = """\
Dir::Etc::SourceList "{state}/sources.list";
Dir::Etc::SourceParts "{state}/empty";
Dir::Etc::Preferences "{state}/empty/preferences";
Dir::Etc::PreferencesParts "{state}/empty";
#clear APT::Default-Release;
Acquire::AllowInsecureRepositories "false";
APT::Get::AllowUnauthenticated "false";
APT::Update::Error-Mode "any";
"""
_TRIXIE = "deb [signed-by={keyring}] {mirror} trixie main\n"
_DEBIAN_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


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
    """The package as this host's own release has it."""

    title: ClassVar[str] = "apt"
    package: str

    def unpack(self, staging: Path, final: Path) -> None:
        with _updated_apt() as state:
            _extract(self.package, state, staging)


@dataclass(frozen=True)
class Debian13:
    """The package from the Debian mirror that this host uses, whatever the host's release."""

    title: ClassVar[str] = "Debian 13"
    package: str  # and its program, which may need no library but libc

    def unpack(self, staging: Path, final: Path) -> None:
        with _updated_apt() as state:
            mirrors = _apt(state, "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
        if not mirrors:
            raise Unavailable("apt reaches no mirror of Debian")
        with _updated_apt(_TRIXIE.format(mirror=mirrors[0], keyring=_DEBIAN_KEYRING)) as state:
            _extract(self.package, state, staging)
        _run(staging / "bin" / self.package, "--version", cwd=staging)  # this host's libc may be too old


@dataclass(frozen=True)
class Copy:
    """What an earlier release fetched, so that a host without a network goes on working."""

    title: ClassVar[str] = "the cache of an earlier release"
    folder: str

    def unpack(self, staging: Path, final: Path) -> None:
        earlier = final.with_name(self.folder)
        if not earlier.is_dir():
            raise Unavailable("there is none")
        shutil.copytree(earlier, staging, symlinks=True, dirs_exist_ok=True)


@contextmanager
def _updated_apt(source_list: str | None = None) -> Iterator[Path]:
    """A folder with apt's configuration and indexes, for `source_list` or else for the host's sources."""
    with TemporaryDirectory() as temporary:
        state = Path(temporary)
        for folder in ("lists/partial", "cache/archives/partial", "empty"):
            (state / folder).mkdir(parents=True)
        config = APT_CONFIG
        if source_list:
            (state / "sources.list").write_text(source_list)
            config += _OWN_SOURCES_CONFIG
        (state / "apt.conf").write_text(config.format(state=state))
        _apt(state, "update")
        yield state


def _extract(package: str, state: Path, staging: Path) -> None:
    _apt(state, "download", package)
    _run("dpkg", "-x", next(state.glob("*.deb")), staging, cwd=staging)
    (staging / "bin").mkdir(exist_ok=True)
    for program in staging.glob("usr/*bin/*"):
        (staging / "bin" / program.name).symlink_to(".." / program.relative_to(staging))


def _apt(state: Path, *arguments: str) -> str:
    return _run("apt-get", "-qq", "-c", "apt.conf", *arguments, cwd=state)


def _run(*command: str | Path, cwd: Path, show_progress: bool = False) -> str:
    """Raises Unavailable with the command's last line of output. `show_progress` passes its standard error through."""
    stderr = None if show_progress else subprocess.STDOUT
    try:
        result = subprocess.run(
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
    return result.stdout.decode(errors="replace")
