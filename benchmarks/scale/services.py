"""Real services, as processes that belong to a real deployment."""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import psutil

from tests.support.terminal import ARBOR, eventually

ROOT = Path(__file__).parents[2]


class Services(ExitStack):
    def __init__(self, deployment):
        super().__init__()
        self._deployment = deployment

    def environment(self, role, name=None):
        """Each member has a home and device locks of its own, as on a host of its own."""
        credentials = self._deployment.enroll(role, name)
        home = credentials.with_suffix("")
        own = {"ARBOR_CREDENTIALS": credentials, "ARBOR_HOME": home, "ARBOR_LOCKS": f"{home}-locks", "PYTHONPATH": ROOT}
        return os.environ | {name: str(value) for name, value in own.items()}

    def start(self, role, env=None):
        """Returns once it has caught up."""
        env = env or self.environment(role)
        with (log := Path(f"{env['ARBOR_HOME']}.log")).open("w") as output:
            process = subprocess.Popen([*ARBOR, "serve", role], env=env, stderr=output)
        self.callback(process.wait)
        self.callback(process.terminate)
        eventually(lambda: '"serving"' in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        return psutil.Process(process.pid)
