"""The services of one campaign, each in a process of its own."""

import asyncio
import os
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from arbor_cli.campaign_file import required_secrets
from arbor_cli.campaign_file.secret_shapes import UNSEEN, is_secret
from arbor_cli.local import programs
from arbor_cli.local.broker import PYTHON, HomeBroker
from arbor_cli.view import text
from arbor_common.claude.client import KEYS
from arbor_schemas.errors import Failed
from arbor_schemas.spec import Spec
from arbor_schemas.state import State

ROLES = ("orchestrator", "critic", "profiler", "specialist")
GRACE = 90  # seconds for a service to end; the profiler has a server to stop
_RESTARTS = 3
_SETTLED = 600  # seconds of work after which earlier crashes are forgotten


class Service:
    def __init__(self, role: str, campaign: str, env: Mapping[str, str], logs: Path) -> None:
        self._role, self._campaign, self._env, self._log = role, campaign, env, logs / f"{role}.jsonl"
        self._crashes = 0
        self._start()

    def _start(self) -> None:
        with self._log.open("ab") as output:
            self._since, self._offset = time.monotonic(), output.tell()
            self.process = subprocess.Popen(
                [*PYTHON, "arbor_cli", "serve", self._role, "--campaign", self._campaign],
                env=self._env,
                stdin=subprocess.PIPE,  # it ends when this closes, as it does however we die
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C reaches only us
            )

    def revive(self) -> None:
        if (code := self.process.poll()) is None:
            return
        self.dismiss()
        self._crashes = 1 if time.monotonic() - self._since > _SETTLED else self._crashes + 1
        if self._crashes > _RESTARTS:
            ending = f"Its log is {self._log}. Nothing is lost: arbor resume {self._campaign}"
            raise Failed(
                "\n".join([f"the {self._role} keeps crashing (exit code {code})", *self._last_words(), ending])
            )
        text.print_notice(f"The {self._role} ended with exit code {code}; restarting it.")
        self._start()

    def _last_words(self) -> list[str]:
        """What it printed as it died, outside its JSON log."""
        lines = self._log.read_bytes()[self._offset :].decode(errors="replace").splitlines()
        return [f"  {line}" for line in lines if not line.startswith("{")][-8:]

    def dismiss(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()

    def wait(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(GRACE)
        self.process.kill()
        self.process.wait()


@contextmanager
def started(broker: HomeBroker, state: State, secrets: Mapping[str, str]) -> Iterator[list[Service]]:
    logs, services = broker.home.folder("logs", state.id), list[Service]()
    try:
        for role in ROLES:
            if role != "profiler" or not (state.stop and state.stop.now):
                env = environment(role, state.spec, secrets) | {"ARBOR_HOME": str(broker.home.path)}
                env |= sandbox() if role == "profiler" and state.spec.serve.source else {}
                services.append(Service(role, state.id, env, logs))
        yield services
    finally:
        for service in services:
            service.dismiss()
        for service in services:
            service.wait()


def sandbox() -> dict[str, str]:
    """Without one the campaign still runs, and says that patches are off."""
    with suppress(Failed):
        return {"ARBOR_BWRAP": str(programs.find("bwrap"))}
    return {}


def environment(role: str, spec: Spec, secrets: Mapping[str, str]) -> dict[str, str]:
    if role == "profiler":
        # Servers inherit it, so nothing in it may bear on their speed, and the model's key stays out.
        return {**{name: value for name, value in os.environ.items() if name not in KEYS}, **secrets}
    hidden = {*secrets, *(name for name in required_secrets(spec) if is_secret(name, UNSEEN))}
    return {name: value for name, value in os.environ.items() if name not in hidden} | {"OPENBLAS_NUM_THREADS": "1"}


async def supervise(broker: HomeBroker, services: list[Service]) -> None:
    """Runs until it is cancelled, or a service is beyond help."""
    while True:
        await asyncio.sleep(0.5)
        broker.ensure()
        for service in services:
            service.revive()
