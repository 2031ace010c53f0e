"""Brings up a trial's server, and hands over a client once it is known to be ours and ready."""

import asyncio
import json
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from arbor_profiler.command import render
from arbor_profiler.engines import ENGINES
from arbor_profiler.errors import Fault
from arbor_profiler.host import ports
from arbor_profiler.load import answers, generator, prompts
from arbor_profiler.load.client import UNREADABLE, Client, Refused, RequestFailed, TimedOut, connect
from arbor_profiler.process.launcher import Launcher, Process
from arbor_profiler.process.output import Output
from arbor_profiler.source import sandbox
from arbor_schemas.measurements import Command
from arbor_schemas.spec import Spec
from arbor_schemas.survey import Survey

_POLL = 0.05
# By the address that the server listens at. Load goes to loopback alone.
_REACHED_AT = {"127.0.0.1": ports.LOOPBACK, "0.0.0.0": ports.LOOPBACK, "::1": "[::1]", "::": "[::1]"}


@dataclass
class Server:
    process: Process
    client: Client
    key: str | None
    context: int | None
    template: int  # tokens that it adds to every prompt


@asynccontextmanager
async def start(command: Command, spec: Spec, survey: Survey, launcher: Launcher, seed: int) -> AsyncIterator[Server]:
    port = ports.free()
    command = render.launched(command, spec.serve, survey, port)
    launcher = replace(launcher, env=command.env)
    key, stop = _key(survey, launcher), Command(words=spec.serve.stop or ()).at(port).words
    prefix = str(survey.settings.get("--api-prefix", ""))
    async with AsyncExitStack() as stack:
        if launcher.sandbox:
            listener = stack.enter_context(socket.create_server((ports.LOOPBACK, port), backlog=4096))
            relay = (sys.executable, "-I", "-S", str(sandbox.RELAY), str(listener.fileno()), str(port))
            launcher = replace(launcher, sockets=(listener.fileno(),), sandbox=(*launcher.sandbox, *relay))
        process = await stack.enter_async_context(launcher.start("the server", command.words, stop))
        client = await stack.enter_async_context(connect("", key, spec.workload.request_timeout))
        readiness = _Readiness(process, client, launcher.output, spec, port, prefix, bool(launcher.sandbox))
        yield Server(process, client, key, *await process.outlives(readiness.reach(seed)))


def _key(survey: Survey, launcher: Launcher) -> str | None:
    """The first of the keys that the server was told to accept."""
    given, resolve = survey.settings, launcher.secrets.resolve
    if "--api-key" in given:
        keys = resolve(str(given["--api-key"]))
    elif "--api-key-file" in given:
        keys = (launcher.cwd / resolve(str(given["--api-key-file"]))).read_text()
        launcher.secrets.hide("API_KEY", keys)
    else:
        names = [ENGINES[survey.engine].key_variable, *(name for name in launcher.env if name.endswith("API_KEY"))]
        keys = " ".join(launcher.environment.get(name, "") for name in names)
    return next(iter(keys.replace(",", " ").split()), None)


@dataclass
class _Readiness:
    process: Process
    client: Client
    output: Output
    spec: Spec
    port: int
    prefix: str
    relayed: bool  # through a port that we hold ourselves
    obstacle: str = ""  # what it was last waiting for

    async def reach(self, seed: int) -> tuple[int | None, int]:
        """Wait until the server has answered a request. Returns the sizes of its context and its template."""
        try:
            async with asyncio.timeout(self.spec.serve.ready_timeout):
                self.client.url = f"http://{await self._host()}:{self.port}{self.prefix}"
                models = await self._models()
                self.client.common["model"] = _dig(models, "data", 0, "id") or "default"
                _, prompt_tokens, _ = (await self._warm_up(seed)).counts or (0, 0, 0)
                return await self._context(models), max(0, prompt_tokens - prompts.WARM_UP_TOKENS)
        except TimeoutError:
            limit = self.spec.serve.ready_timeout
            raise Fault("timeout", f"the server was not ready after {limit:g} s: {self.obstacle}") from None
        except asyncio.CancelledError:
            self.output.write(f"arbor: the server was not ready: {self.obstacle}\n".encode())
            raise

    async def _host(self) -> str:
        if self.relayed or self.spec.serve.stop:  # a container is not in our process tree; its port was just free
            return ports.LOOPBACK
        while True:
            addresses = sorted(self.process.listening())
            if hosts := [_REACHED_AT[ip] for ip, port in addresses if port == self.port and ip in _REACHED_AT]:
                return hosts[0]
            others = "".join(f"; it listens at {ip}:{port}" for ip, port in addresses[:3])
            self.obstacle = f"it did not listen on loopback port {self.port}{others}"
            await asyncio.sleep(_POLL)

    async def _models(self) -> bytes:
        while True:
            try:
                return await self.client.get("/v1/models")
            except RequestFailed as error:
                self.obstacle = f"GET /v1/models gave {error}"
                if isinstance(error, Refused) and error.status in (401, 403):
                    raise Fault("error", f"{self.obstacle}; give the server its key with --api-key") from error
            await asyncio.sleep(_POLL)

    async def _warm_up(self, seed: int) -> generator.Answer:
        """Also finds out whether the server takes `ignore_eos`."""
        self.obstacle, common = "it did not answer a first request", self.client.common
        common["ignore_eos"] = True
        while True:
            try:
                await (answer := generator.Answer()).fetch(self.client, self.spec.workload.api, prompts.warm_up(seed))
                return answer
            except RequestFailed as error:
                self.obstacle = f"a first request gave {error}"
                if isinstance(error, TimedOut) or (isinstance(error, Refused) and error.status == 503):
                    await asyncio.sleep(_POLL)  # still loading, or compiling its kernels
                elif not common.pop("ignore_eos", False):
                    await self.process.check(generator.DYING)
                    raise Fault("error", self.obstacle) from error

    async def _context(self, models: bytes) -> int | None:
        size = _dig(models, "data", 0, "max_model_len")
        if size is None:
            with suppress(RequestFailed):
                size = _dig(await self.client.get("/props", 2), "default_generation_settings", "n_ctx")
        return size if type(size) is int and 0 < size <= answers.MOST_TOKENS else None


def _dig(document: bytes, *path: str | int) -> Any:
    try:
        value = json.loads(document)
        for step in path:
            value = value[step]
    except UNREADABLE:
        return None
    return value
