"""The services of one campaign, each in a process of its own."""

import asyncio
import os
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from arbor_cli.campaign_file import required_secrets
from arbor_cli.local import programs
from arbor_cli.local.broker import HomeBroker
from arbor_cli.view import text
from arbor_common.claude.client import API_KEY_VARIABLES
from arbor_eventstore.processes import PYTHON, wait_or_kill
from arbor_schemas.errors import Failed
from arbor_schemas.secrets import UNKNOWN_VALUE, is_secret
from arbor_schemas.spec import Serve, Spec
from arbor_schemas.state import State

ROLES = ("orchestrator", "critic", "profiler", "specialist")
STOP_TIMEOUT = 90  # seconds for a service to exit; the profiler has a server to stop
_MAX_RESTARTS = 3
_STABLE_UPTIME = 600  # seconds without a crash, after which earlier crashes no longer count
_POLL_INTERVAL = 0.5


class Service:
    def __init__(self, role: str, campaign: str, env: Mapping[str, str], log_folder: Path) -> None:
        self._role = role
        self._campaign = campaign
        self._env = env
        self._log_file = log_folder / f"{role}.jsonl"
        self._crashes = 0
        self._start()

    def restart_if_crashed(self) -> None:
        """Raises Failed if the service has crashed too often."""
        exit_code = self._process.poll()
        if exit_code is None:
            return
        self._close_stdin()
        if time.monotonic() - self._started_at > _STABLE_UPTIME:
            self._crashes = 0
        self._crashes += 1
        if self._crashes > _MAX_RESTARTS:
            lines = [
                f"the {self._role} keeps crashing (exit code {exit_code})",
                *(f"  {line}" for line in self._crash_output()),
                f"Its log is {self._log_file}. Nothing is lost: arbor resume {self._campaign}",
            ]
            raise Failed("\n".join(lines))
        text.print_notice(f"The {self._role} ended with exit code {exit_code}; restarting it.")
        self._start()

    def request_stop(self) -> None:
        self._close_stdin()

    def wait(self) -> None:
        wait_or_kill(self._process, STOP_TIMEOUT)

    def _start(self) -> None:
        with self._log_file.open("ab") as log:
            self._started_at = time.monotonic()
            self._log_offset = log.tell()
            self._process = subprocess.Popen(
                [*PYTHON, "arbor_cli", "serve", self._role, "--for-run", self._campaign],
                env=self._env,
                stdin=subprocess.PIPE,  # the service exits when this closes, even if this process is killed
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C must reach only this process
            )

    def _close_stdin(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def _crash_output(self) -> list[str]:
        """The last lines since the latest start that are not JSON log records, such as a traceback."""
        output = self._log_file.read_bytes()[self._log_offset :].decode(errors="replace")
        return [line for line in output.splitlines() if not line.startswith("{")][-8:]


@contextmanager
def started(broker: HomeBroker, state: State, secrets: Mapping[str, str]) -> Iterator[list[Service]]:
    """Starts the campaign's services, and stops them when the block ends."""
    log_folder = broker.home.folder("logs", state.id)
    stopping_now = state.stop is not None and state.stop.now
    services: list[Service] = []
    try:
        for role in ROLES:
            if role == "profiler" and stopping_now:
                continue  # nothing more will be launched
            if role == "specialist" and state.started.mode == "bench":
                continue  # there is nothing to offer or to build
            env = environment(role, state.spec, secrets, state.started.rival) | {"ARBOR_HOME": str(broker.home.path)}
            if role == "profiler" and state.spec.serve.source:
                env |= sandbox_environment()
            services.append(Service(role, state.id, env, log_folder))
        yield services
    finally:
        for service in services:
            service.request_stop()
        for service in services:
            service.wait()


async def supervise(broker: HomeBroker, services: list[Service]) -> None:
    """Restarts whatever has died. Runs until it is cancelled, or a service has crashed too often."""
    while True:
        await asyncio.sleep(_POLL_INTERVAL)
        broker.ensure_running()
        for service in services:
            service.restart_if_crashed()


def sandbox_environment() -> dict[str, str]:
    """The variable that names bubblewrap. Without bubblewrap the campaign still runs, and says that patches are off."""
    with suppress(Failed):
        return {"ARBOR_BWRAP": str(programs.find("bwrap"))}
    return {}


def needed_secrets(spec: Spec, rival: Serve | None) -> set[str]:
    """Those of the campaign's own commands, and of command B in a `compare`."""
    return required_secrets(spec) | (required_secrets(Spec(serve=rival)) if rival else set())


def environment(role: str, spec: Spec, secrets: Mapping[str, str], rival: Serve | None = None) -> dict[str, str]:
    """Only the profiler gets the server's secrets, and only the other services get the language model's key."""
    if role == "profiler":
        # Servers inherit this environment, so nothing that affects their speed may be added to it.
        inherited = {name: value for name, value in os.environ.items() if name not in API_KEY_VARIABLES}
        return {**inherited, **secrets}
    hidden = {name for name in needed_secrets(spec, rival) if is_secret(name, UNKNOWN_VALUE)} | set(secrets)
    inherited = {name: value for name, value in os.environ.items() if name not in hidden}
    return {**inherited, "OPENBLAS_NUM_THREADS": "1"}
