"""Commands on hosts of their own, each with its home and its device; and a deployment with its services."""

import json
import os
import subprocess
from contextlib import ExitStack, contextmanager, suppress

from arbor_cli.deployment.fleet import load
from arbor_common.claude.client import KEYS
from tests.faults.follower import Follower
from tests.support.terminal import ARBOR, ask, eventually

ROLES = ("orchestrator", "critic", "profiler", "specialist")


class Host:
    """`prefix` goes before each command. Whatever is still running when `stack` closes is killed."""

    def __init__(self, folder, stack, prefix=(), **env):
        (folder / "locks").mkdir(parents=True)
        self.folder, self._stack, self._prefix = folder, stack, prefix
        inherited = {name: value for name, value in os.environ.items() if name not in (*KEYS, "ARBOR_CREDENTIALS")}
        own = {"ARBOR_HOME": folder / "home", "ARBOR_LOCKS": folder / "locks"} | env
        self.env = inherited | {name: str(value) for name, value in own.items()}

    def start(self, *words):
        """Its standard error is `said()`."""
        with (log := self.folder / f"{words[0]}-{os.urandom(3).hex()}.log").open("w") as stderr:
            words = [*self._prefix, *ARBOR, *map(str, words)]
            process = subprocess.Popen(words, env=self.env, stdout=subprocess.PIPE, stderr=stderr, text=True)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        process.said = log.read_text
        return process

    def ask(self, *words):
        return ask(*words, env=self.env)


class Service:
    def __init__(self, role, name, host):
        self.role, self.name, self.host = role, name, host
        self.start()

    def start(self):
        self.process = self.host.start("serve", self.role)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def logged(self, event):
        lines = []
        for line in self.process.said().splitlines():
            with suppress(ValueError):  # half written
                lines.append(json.loads(line))
        return [line for line in lines if line["event"] == event]

    def ready(self):
        eventually(lambda: self.logged("serving"))
        return self


class Fleet:
    def __init__(self, deployment, stack):
        self.deployment, self._stack = deployment, stack
        self.follower = stack.enter_context(Follower(load(deployment.enroll("reader"))))
        self.services = {}  # the latest of each role

    def host(self, role, **options):
        credentials = self.deployment.enroll(role)
        return Host(credentials.with_suffix(""), self._stack, ARBOR_CREDENTIALS=credentials, **options)

    def serve(self, role, **options):
        """As a new member, on a new host."""
        host = self.host(role, **options)
        self.services[role] = Service(role, host.folder.name, host)
        return self.services[role]


@contextmanager
def serving(deployment, **options):
    """The deployment and its four services, whose hosts take their options by role."""
    with deployment, ExitStack() as stack:
        fleet = Fleet(deployment, stack)
        for role in ROLES:
            fleet.serve(role, **options.get(role, {}))
        yield fleet
