"""The folder that holds a deployment's keys and its log, private to its owner."""

import os
import secrets
import time
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from arbor_eventstore import locks
from arbor_schemas.errors import BadInput
from arbor_schemas.members import Role
from arbor_schemas.protocol.author import Identity

FORMAT = "1"


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def locate(cls) -> "Home":
        home = cls(Path(os.environ.get("ARBOR_HOME") or platformdirs.user_data_path("arbor")).expanduser().absolute())
        if home._embedded and (found := home._read("format")) != FORMAT:
            raise BadInput(f"{home.path} has format {found[:20]!r}, not {FORMAT}; upgrade Arbor, or set ARBOR_HOME")
        return home

    @property
    def credentials(self) -> Path | None:
        """The file that makes this home a member of a deployment, if there is one."""
        if named := os.environ.get("ARBOR_CREDENTIALS"):
            return Path(named).expanduser().absolute()
        return own if os.path.lexists(own := self.path / "credentials.json") else None

    @property
    def exists(self) -> bool:
        return self.credentials is not None or self._embedded

    @property
    def _embedded(self) -> bool:
        return (self.path / "format").exists()

    def create(self) -> "Home":
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            with locks.acquire(self.folder("locks") / "home"):
                if not self.exists:
                    self.path.chmod(0o700)
                    for name in ("root.key", "broker.token"):
                        if not (self.path / name).exists():  # a new key would disown the campaigns of the old
                            write_private(self.path / name, secrets.token_hex(32))
                    write_private(self.path / "format", FORMAT)
        except OSError as error:
            raise BadInput(f"cannot use {self.path}: {error.strerror}; set ARBOR_HOME to a folder of yours") from None
        return self

    def folder(self, *names: str) -> Path:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)  # a member's home is made on first use
        (folder := self.path.joinpath(*names)).mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    @property
    def token(self) -> str:
        return self._read("broker.token")

    def enroll(self, role: Role) -> Identity:
        """A member for one process: its key is never stored."""
        return Identity.enroll(self._read("root.key"), f"{role}-{secrets.token_hex(4)}", role, secrets.token_hex(32))

    def occupy(self, campaign: str) -> locks.Lock | None:
        """The right to run a campaign's services, unless another command has it."""
        for _ in range(10):  # `running` holds the lock for an instant
            if lock := locks.try_acquire(self._lock(campaign)):
                return lock
            time.sleep(0.02)
        return None

    def running(self, campaign: str) -> bool:
        return not locks.is_free(self._lock(campaign), shared=True)

    def _lock(self, campaign: str) -> Path:
        return self.folder("locks") / f"campaign-{campaign}"

    def _read(self, name: str) -> str:
        return (self.path / name).read_text(errors="replace").strip()


def write_private(path: Path, text: str) -> None:
    """Whole or not at all, and durably: a log is useless without its root key."""
    draft = path.with_name(f"{path.name}.new")
    draft.touch(mode=0o600)
    with draft.open("w") as file:
        file.write(text + "\n")
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
