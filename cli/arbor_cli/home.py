"""The home: the private folder that holds a user's keys, log and caches."""

import os
import re
import secrets
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from arbor_eventstore import locks
from arbor_eventstore.broker.spare import incidents, root_key
from arbor_eventstore.broker.spare.places import Places, read
from arbor_eventstore.files import write_atomically
from arbor_schemas.errors import BadInput, Failed
from arbor_schemas.members import Role, public_key
from arbor_schemas.protocol.author import Identity

if TYPE_CHECKING:
    from arbor_schemas.state import State

FORMAT = "1"  # the version of the folder's layout

_FORMAT_FILE = "format"
_ROOT_KEY_FILE = "root.key"
_TOKEN_FILE = "broker.token"


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def locate(cls) -> "Home":
        """The home that ARBOR_HOME names, or the platform's default. It may not exist yet."""
        path = os.environ.get("ARBOR_HOME") or platformdirs.user_data_path("arbor")
        home = cls(Path(path).expanduser().absolute())
        if not home._is_embedded and home._has_had_a_broker:
            home.create()  # it has lost its format file, and would seem empty
        if home._is_embedded:
            home._check_format()
        return home

    @property
    def credentials(self) -> Path | None:
        """The file that makes this home a member of a deployment, if there is one."""
        if path := os.environ.get("ARBOR_CREDENTIALS"):
            return Path(path).expanduser().absolute()
        file = self.path / "credentials.json"
        return file if os.path.lexists(file) else None

    @property
    def exists(self) -> bool:
        return self.credentials is not None or self._is_embedded

    def create(self) -> "Home":
        """Does nothing to a home that exists."""
        try:
            with locks.acquire(self.folder("locks") / "home"):
                if not self.exists:
                    self._initialize()
        except OSError as error:
            raise BadInput(f"cannot use {self.path}: {error.strerror}; set ARBOR_HOME to a folder of yours") from None
        return self

    def folder(self, *names: str) -> Path:
        """A folder inside the home, created if it is missing."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)  # a member's home is made on first use
        folder = self.path.joinpath(*names)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    @property
    def places(self) -> Places:
        return Places(self.path / "broker")

    def mend_root_key(self) -> bool:
        """Restores it from its spare, or gives it one. False if it has none, and is not the key of the log."""
        file, spare = self.path / _ROOT_KEY_FILE, self.places.spare
        if spare.is_symlink() and not spare.exists():
            raise Failed(f"{spare} links to {spare.readlink()}, which is gone; mount its disk, or delete the link")
        with locks.acquire(self.folder("locks") / "home"):
            if root_key.restore(file, self.places):
                return True
            if not re.fullmatch(rb"[0-9a-fA-F]{64}", read(file).strip()):
                raise Failed(f"{file} is damaged or missing, and has no spare; put it back from a backup")
            if not root_key.fits_log(public_key(self._read(_ROOT_KEY_FILE)), self.places):
                return False
            root_key.make_spare(file, self.places)
        return True

    def refuse_if_events_were_lost(self, state: "State") -> None:
        """A campaign that seems interrupted may have lost its end."""
        if state.result:
            return
        folders = incidents.suspecting(self.places.incidents, state.id)
        if folders and not self.is_running(state.id):
            raise Failed(
                f"campaign {state.id} may have lost events to damage, so whether it finished is not known.\n"
                "If you have its export, restore it with arbor import. "
                f"To go on from the events that are left, delete {' and '.join(map(str, folders))}"
            )

    @property
    def token(self) -> str:
        """The password of the home's broker. Nothing stored depends on it, so a damaged one is replaced."""
        with locks.acquire(self.folder("locks") / "home"):
            if not re.fullmatch(rb"[\w-]+", read(self.path / _TOKEN_FILE).strip()):
                self._write(_TOKEN_FILE, secrets.token_hex(32))
        return self._read(_TOKEN_FILE)

    @property
    def root_key(self) -> str | None:
        """The public half. None if the folder has no key yet."""
        return public_key(self._read(_ROOT_KEY_FILE)) if (self.path / _ROOT_KEY_FILE).exists() else None

    def enroll(self, role: Role) -> Identity:
        """A new member, for one process: its key is never stored."""
        name = f"{role}-{secrets.token_hex(4)}"
        return Identity.enroll(self._read(_ROOT_KEY_FILE), name, role, secrets.token_hex(32))

    def try_lock_campaign(self, campaign: str) -> locks.Lock | None:
        """The lock that a command holds while it runs a campaign's services. None if another command holds it."""
        for _ in range(10):  # retried, because `running` holds the lock for an instant
            if lock := locks.try_acquire(self._campaign_lock_file(campaign)):
                return lock
            time.sleep(0.02)
        return None

    def lock_campaign(self, campaign: str) -> locks.Lock:
        """The same lock, for an ID that no other command can have."""
        return locks.acquire(self._campaign_lock_file(campaign))

    def is_running(self, campaign: str) -> bool:
        """Whether a command is running this campaign's services."""
        return not locks.is_free(self._campaign_lock_file(campaign), shared=True)

    def _campaign_lock_file(self, campaign: str) -> Path:
        return self.folder("locks") / f"campaign-{campaign}"

    @property
    def _is_embedded(self) -> bool:
        """Whether the home has a root key and a broker of its own."""
        return (self.path / _FORMAT_FILE).exists()

    @property
    def _has_had_a_broker(self) -> bool:
        has_spare = any(file.exists() for file in self.places.manifests)
        return has_spare or (self.places.store.exists() and (self.path / _TOKEN_FILE).exists())

    def _check_format(self) -> None:
        found = self._read(_FORMAT_FILE)
        if not found.isalnum():
            raise BadInput(f"{self.path / _FORMAT_FILE} is damaged; it should hold nothing but {FORMAT}")
        if found != FORMAT:
            raise BadInput(f"{self.path} has format {found[:20]!r}, not {FORMAT}; upgrade Arbor, or set ARBOR_HOME")

    def _initialize(self) -> None:
        self.path.chmod(0o700)
        for name in (_ROOT_KEY_FILE, _TOKEN_FILE):
            if not (self.path / name).exists():  # under a new root key, earlier campaigns would no longer count
                self._write(name, secrets.token_hex(32))
        self._write(_FORMAT_FILE, FORMAT)  # last, since it marks the home as complete

    def _read(self, name: str) -> str:
        return (self.path / name).read_text(errors="replace").strip()

    def _write(self, name: str, text: str) -> None:
        """Durably: a log is useless without its root key."""
        write_atomically(self.path / name, text + "\n", private=True, durable=True)
