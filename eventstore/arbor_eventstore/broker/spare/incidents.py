"""Damage that was found: a folder for each time, with a report and the damaged bytes. Only the user deletes one."""

import tempfile
import time
from functools import cached_property
from pathlib import Path

from arbor_eventstore.files import write_atomically

_REPORT = "report.txt"
_SUSPECTS = "suspects.txt"  # the campaigns that may have lost events


class Incident:
    """Its folder is made when there is something to put in it."""

    def __init__(self, parent: Path) -> None:
        self._parent = parent
        self._findings: list[str] = []
        self._suspects: set[str] = set()

    def note(self, finding: str) -> None:
        self._findings.append(finding)
        write_atomically(self._folder / _REPORT, "\n".join(self._findings) + "\n", private=True)

    def note_lost_events(self, place: Path, campaigns: set[str]) -> None:
        self._suspects.update(campaigns)
        write_atomically(self._folder / _SUSPECTS, "\n".join(sorted(self._suspects)), private=True)
        self.note(
            f"{place} was damaged before it had a spare, and events are LOST. "
            "A campaign that is missing or seems interrupted may have had them"
        )

    def note_lost_artifacts(self, place: Path) -> None:
        self.note(f"{place} was damaged before it had a spare, and artifacts (logs, patches, inputs) are LOST")

    def save(self, name: str, content: bytes) -> None:
        """The first version of a file is the one that was found."""
        file = self._folder / name
        if file.exists():
            return
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, content, private=True)

    @cached_property
    def _folder(self) -> Path:
        self._parent.mkdir(mode=0o700, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%dT%H%M%SZ-", time.gmtime()), dir=self._parent))


def reports(parent: Path) -> dict[Path, list[str]]:
    """The findings of each incident, by its folder, oldest first."""
    files = sorted(parent.glob(f"*/{_REPORT}"))
    return {file.parent: file.read_text(errors="replace").splitlines() for file in files}


def suspecting(parent: Path, campaign: str) -> list[Path]:
    """The folders of the incidents in which the campaign may have lost events."""
    files = sorted(parent.glob(f"*/{_SUSPECTS}"))
    return [file.parent for file in files if campaign in file.read_text(errors="replace").split()]


def is_first_sight(folder: Path) -> bool:
    """True for only one caller."""
    try:
        (folder / "seen").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
