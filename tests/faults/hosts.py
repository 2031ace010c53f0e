"""Simulated hosts, each with its own home and device, and a fleet of services on them."""

import json
import os
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress

from arbor_cli.deployment.fleet import load
from arbor_common.claude.client import API_KEY_VARIABLES
from tests.faults.follower import Follower
from tests.support.shared_host import IDLE_CORES
from tests.support.terminal import BackgroundCommand, ask, eventually

ROLES = ("orchestrator", "critic", "profiler", "specialist")


class Host:
    """`prefix` goes before each background command. Those that still run when `stack` closes are killed."""

    def __init__(self, folder, stack, prefix=(), **env):
        (folder / "locks").mkdir(parents=True)
        self.name = folder.name
        self.folder = folder
        self._stack = stack
        self._prefix = prefix
        inherited = {
            name: value for name, value in os.environ.items() if name not in (*API_KEY_VARIABLES, "ARBOR_CREDENTIALS")
        }
        own = {"ARBOR_HOME": folder / "home", "ARBOR_LOCKS": folder / "locks"} | IDLE_CORES | env
        self.env = inherited | {name: str(value) for name, value in own.items()}

    def start(self, *words):
        log_file = self.folder / f"{words[0]}-{os.urandom(3).hex()}.log"
        return self._stack.enter_context(BackgroundCommand(words, log_file, self._prefix, self.env))

    def ask(self, *words):
        return ask(*words, env=self.env)


class Service:
    """`arbor serve ROLE` on a host, as the member that the host is named for."""

    def __init__(self, role, host):
        self.role = role
        self.name = host.name
        self.host = host
        self.process = host.start("serve", role)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.process = self.host.start("serve", self.role)

    def is_running(self):
        return self.process.poll() is None

    def log_lines(self):
        lines = []
        for line in self.process.log().splitlines():
            with suppress(ValueError):  # half written
                lines.append(json.loads(line))
        return lines

    def wait_until_serving(self):
        eventually(lambda: any(line["event"] == "serving" for line in self.log_lines()))


class Fleet:
    def __init__(self, deployment, stack):
        self.deployment = deployment
        self.follower = stack.enter_context(Follower(self.new_member("reader")))
        self.services = defaultdict(list)  # by role, oldest first
        self._stack = stack

    def new_member(self, role):
        """Enrolls a member, and returns its credentials."""
        return load(self.deployment.enroll(role))

    def new_host(self, role, **options):
        """Enrolls a member, and returns a host that has its credentials."""
        credentials = self.deployment.enroll(role)
        return Host(credentials.with_suffix(""), self._stack, ARBOR_CREDENTIALS=credentials, **options)

    def serve(self, role, **options):
        """Starts a service on a new host."""
        service = Service(role, self.new_host(role, **options))
        self.services[role].append(service)
        return service

    def latest(self, role):
        return self.services[role][-1]

    def credentials(self, service):
        return load(self.deployment.root / f"{service.name}.json")


@contextmanager
def running_fleet(deployment, **host_options):
    """Starts the deployment and its four services. `host_options` are by role."""
    with deployment, ExitStack() as stack:
        fleet = Fleet(deployment, stack)
        for role in ROLES:
            fleet.serve(role, **host_options.get(role, {}))
        yield fleet
