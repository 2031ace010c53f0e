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

from arbor_cli.deployment import addresses, authority, files, fleet, founding, membership
from arbor_eventstore.broker import accounts, streams
from arbor_eventstore.broker.connection import Connection
from arbor_eventstore.log import connect
from tests.support.terminal import eventually

_BROKER = "import pathlib, sys; from arbor_cli.deployment import broker; broker.run(pathlib.Path(sys.argv[1]), True)"


def free_address():
    """Below the ports that the kernel hands out, so that it stays free while a broker is down."""
    while True:
        port = random.SystemRandom().randrange(10_000, 30_000)
        with suppress(OSError), socket.socket() as clients, socket.socket() as routes:
            clients.bind(("127.0.0.1", port))
            routes.bind(("127.0.0.1", port + addresses.ROUTES))
            return f"127.0.0.1:{port}"


class Broker:
    def __init__(self, folder, prefix=()):
        self.folder, self.prefix, self.process = folder, prefix, None
        self.output = folder.parent.parent / f"{folder.name}.log"

    def start(self):
        with self.output.open("wb") as output:
            command = [*self.prefix, sys.executable, "-u", "-c", _BROKER, self.folder]
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    def wait(self):
        """Until it serves, which takes a majority of the cluster."""
        eventually(lambda: "serving" in self.output.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.output.read_text()

    def kill(self):
        if self.process and self.process.poll() is None:
            family = psutil.Process(self.process.pid).children(recursive=True)
            for process in self.process, *family:
                with suppress(psutil.Error):
                    process.kill()
            self.process.wait()
            eventually(lambda: not any(map(alive, family)))

    def restart(self):
        self.kill()
        self.start()
        self.wait()


class Deployment:
    """`servers` are addresses, in place of `brokers` free ones; `prefix` goes before each broker's command."""

    def __init__(self, root, brokers=1, servers=None, prefix=(), allow_old_server=True):
        self.root, self.folder = root, root / "deployment"
        self.servers = servers or [free_address() for _ in range(brokers)]
        self.brokers = [Broker(own, prefix) for own, _ in founding.init(self.folder, self.servers, allow_old_server)]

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
        """The new member's credentials file."""
        name = name or f"{role}-{os.urandom(3).hex()}"
        membership.enroll(self.folder, role, name, file := self.root / f"{name}.json")
        return file

    def log(self, role="operator", **options):
        """`async with` it: the log, as a new member."""
        return connect(fleet.load(self.enroll(role)), **options)

    def connection(self, role):
        """`async with` it: a new member's bare connection; `.store(subject, data)` appends; `.client` is the client."""
        return Connection(fleet.load(self.enroll(role)))

    def owner(self):
        """Likewise, in the account that owns the streams."""
        return Connection(
            files.read(self.folder / authority.FILE, authority.Authority, "").access(accounts.STORE, "test")
        )

    def leader(self):
        """The broker that leads the log's stream. It can be called inside an event loop, or outside."""

        async def ask():
            async with self.owner() as connection:
                while True:
                    subject = f"$JS.API.STREAM.INFO.{streams.LOG}"
                    info = await connection.persist(
                        "answer", lambda wait, subject=subject: connection.ask(subject, b"", wait)
                    )
                    if name := info.get("cluster", {}).get("leader") or (len(self.brokers) == 1 and "broker-1"):
                        return next(broker for broker in self.brokers if broker.folder.name == name)
                    await asyncio.sleep(0.1)

        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, ask()).result()


def alive(process):
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
