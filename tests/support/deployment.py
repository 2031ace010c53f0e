"""A real deployment for a test: `with Deployment(tmp_path, brokers=3) as deployment`, with its brokers serving."""

import asyncio
import os
import random
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from arbor_cli.deployment import addresses, authority, creation, files, fleet, membership
from arbor_eventstore.broker import accounts, streams
from arbor_eventstore.broker.connection import Connection
from arbor_eventstore.log import connect
from tests.support.terminal import eventually

_SHOWN_LINES = 25
_RUN_BROKER = """
import pathlib, sys
from arbor_cli.deployment import broker
broker.run(pathlib.Path(sys.argv[1]), False)
"""


def free_address():
    """A loopback address whose port is below the ephemeral range, so that it stays free while a broker is down."""
    while True:
        port = random.SystemRandom().randrange(10_000, 30_000)
        with suppress(OSError), socket.socket() as clients, socket.socket() as routes:
            clients.bind(("127.0.0.1", port))
            routes.bind(("127.0.0.1", port + addresses.ROUTE_PORT_OFFSET))
            return f"127.0.0.1:{port}"


class Broker:
    def __init__(self, folder):
        self.name = folder.name
        self.folder = folder
        self.process = None
        self.output = folder.parent.parent / f"{folder.name}.log"

    def start(self):
        with self.output.open("wb") as output:
            command = [sys.executable, "-u", "-c", _RUN_BROKER, self.folder]
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    def wait(self):
        """Waits until the broker serves, which takes a majority of the cluster."""
        try:
            eventually(lambda: "serving" in self.output.read_text() or self.process.poll() is not None)
            assert self.process.poll() is None, f"{self.name} has exited"
        except AssertionError as error:
            for output in sorted(self.output.parent.glob("broker-*.log")):  # the cause may be a peer
                last_lines = output.read_text().splitlines()[-_SHOWN_LINES:]
                error.add_note("\n".join([f"{output.name} ends:", *last_lines]))
            raise

    def kill(self):
        if self.process is None or self.process.poll() is not None:
            return
        children = psutil.Process(self.process.pid).children(recursive=True)
        for process in self.process, *children:
            with suppress(psutil.Error):
                process.kill()
        self.process.wait()
        eventually(lambda: not any(map(is_alive, children)))

    def restart(self):
        self.kill()
        self.start()
        self.wait()


class Deployment:
    """`brokers` brokers at free addresses, or else one at each address in `servers`."""

    def __init__(self, root, brokers=1, servers=None, allow_old_server=False):
        self.root = root
        self.folder = root / "deployment"
        self.servers = servers or [free_address() for _ in range(brokers)]
        self.brokers = [Broker(folder) for folder, _ in creation.init(self.folder, self.servers, allow_old_server)]

    def __enter__(self):
        try:
            for broker in self.brokers:
                broker.start()
            for broker in self.brokers:
                broker.wait()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for broker in self.brokers:
            broker.kill()

    def enroll(self, role, name=None):
        """Enrolls a new member, and returns the path of its credentials."""
        name = name or f"{role}-{os.urandom(3).hex()}"
        file = self.root / f"{name}.json"
        membership.enroll(self.folder, role, name, file)
        return file

    def log(self, role="operator", **options):
        """The log as a new member sees it, for `async with`."""
        return connect(fleet.load(self.enroll(role)), **options)

    def connection(self, role):
        """A new member's connection, for `async with`."""
        return Connection(fleet.load(self.enroll(role)))

    def owner(self):
        """A connection in the account that owns the streams, for `async with`."""
        keys = files.read(self.folder / authority.FILE, authority.Authority, "")
        return Connection(keys.access(accounts.STORE, "test"))

    def stream_info(self):
        """JetStream's description of the log's stream."""
        subject = f"$JS.API.STREAM.INFO.{streams.LOG}"

        async def request():
            async with self.owner() as connection:
                return await connection.persist("answer", lambda timeout: connection.ask(subject, b"", timeout))

        with ThreadPoolExecutor(1) as pool:  # the caller may have an event loop of its own running
            return pool.submit(asyncio.run, request()).result()

    def leader(self):
        """The broker that leads the log's stream. Waits for an election to end."""
        if len(self.brokers) == 1:
            return self.brokers[0]
        name = eventually(lambda: self.stream_info().get("cluster", {}).get("leader"))
        return next(broker for broker in self.brokers if broker.name == name)


def is_alive(process):
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
