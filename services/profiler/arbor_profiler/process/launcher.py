"""Starts commands under the guard, so that none outlives its use."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import psutil

from arbor_profiler.errors import Fault
from arbor_profiler.process.output import Output, decisive
from arbor_profiler.process.secrets import Secrets
from arbor_schemas.build_commands import SOURCE
from arbor_schemas.spec import Serve

_GUARD = (sys.executable, "-P", str(Path(__file__).with_name("guard.py")))
_ANSWER_SECONDS = 120  # for a question such as --help

T = TypeVar("T")


class Process:
    def __init__(self, name: str, guard: asyncio.subprocess.Process) -> None:
        assert guard.stdout
        self.name = name
        self._pid = guard.pid
        self._report = asyncio.create_task(guard.stdout.readline())

    async def wait(self) -> int | None:
        """The exit code; None if the guard itself was ended."""
        line = await asyncio.shield(self._report)
        return int(line) if line else None

    async def check(self, patience: float) -> None:
        """Raise if it has exited, or does within `patience` seconds."""
        if (await asyncio.wait([self._report], timeout=patience))[0]:
            raise self.fault(await self.wait())

    async def outlives(self, work: Awaitable[T]) -> T:
        """Do the work, unless this exits first."""
        task = asyncio.ensure_future(work)
        try:
            await asyncio.wait([task, self._report], return_when=asyncio.FIRST_COMPLETED)
        finally:
            task.cancel()
            await asyncio.wait([task])
        if task.cancelled():
            raise self.fault(await self.wait())
        return task.result()

    def fault(self, code: int | None) -> Fault:
        if code is None:
            return Fault("host", f"the guard of {self.name} was ended from outside")
        ending = f"was ended by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"
        return Fault("exit", f"{self.name} {ending}", code)

    def listening(self) -> set[tuple[str, int]]:
        """The addresses at which it and its descendants listen."""
        found: set[tuple[str, int]] = set()
        for process in self.family():
            with suppress(psutil.Error):
                sockets = process.net_connections("tcp")
                found.update((s.laddr.ip, s.laddr.port) for s in sockets if s.laddr and s.status == "LISTEN")
        return found

    def listener(self, port: int | None) -> psutil.Process | None:
        """The server itself, beneath any wrappers."""
        for process in self.family():
            with suppress(psutil.Error):
                if any(s.laddr and s.laddr.port == port and s.status == "LISTEN" for s in process.net_connections()):
                    return process
        return None

    def family(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            return psutil.Process(self._pid).children(recursive=True)
        return []


@dataclass(frozen=True)
class Launcher:
    """Where commands run, and where their output goes. Their words may hold `${NAME}`."""

    cwd: Path
    secrets: Secrets
    output: Output
    env: Mapping[str, str] = field(default_factory=dict)  # over the profiler's own
    locks: tuple[int, ...] = ()
    grace: float = 1  # seconds from SIGTERM to SIGKILL
    wrapper: Sequence[str] = ("{command}",)  # such as a profiler that must start the command itself
    source: str = SOURCE  # what that stands for
    sandbox: Sequence[str] = ()  # the words that put a command in one
    overlay: Mapping[str, str] = field(default_factory=dict)  # variables that point Python at a copy of the source
    sockets: tuple[int, ...] = ()  # for the command to inherit
    verbatim: bool = False  # the words are a specialist's, so `${NAME}` in them is only text

    @classmethod
    def of(cls, serve: Serve, locks: tuple[int, ...] = ()) -> "Launcher":
        secrets = Secrets(os.environ)
        return cls(Path(serve.cwd).absolute(), secrets, Output(secrets), serve.env, locks)

    @property
    def environment(self) -> dict[str, str]:
        return {
            **self.secrets.environment,
            **{name: self.resolve(text) for name, text in self.env.items()},
            **self.overlay,
        }

    def resolve(self, text: str) -> str:
        return self.secrets.resolve(text.replace(SOURCE, self.source))

    @asynccontextmanager
    async def start(self, name: str, words: Sequence[str], stop: Sequence[str] = ()) -> AsyncIterator[Process]:
        words, env = [*(words if self.verbatim else map(self.resolve, words))], self.environment
        if self.sandbox:  # variables such as LD_PRELOAD must not reach the sandbox's own programs
            words = [*self.sandbox, "env", *(f"{name}={env[name]}" for name in self.env), *words]
            env = dict(self.secrets.environment)
        words = [word for part in self.wrapper for word in (words if part == "{command}" else [self.resolve(part)])]
        stop = [self.resolve(word) for word in stop]
        plan = json.dumps({"words": words, "stop": stop, "env": env, "grace": self.grace, "fds": self.sockets})
        pipe = asyncio.subprocess.PIPE
        guard = await asyncio.create_subprocess_exec(
            *_GUARD,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            cwd=self.cwd,
            pass_fds=self.locks + self.sockets,
            start_new_session=True,
        )
        assert guard.stdin
        ended = asyncio.create_task(self._drain(guard))
        try:
            guard.stdin.write(plan.encode() + b"\n")
            yield Process(name, guard)
        finally:
            guard.stdin.close()
            await _despite_cancellation(ended)

    async def _drain(self, guard: asyncio.subprocess.Process) -> None:
        assert guard.stderr
        while True:
            try:
                data = await asyncio.wait_for(guard.stderr.read(1 << 16), 1)
            except TimeoutError:
                if guard.returncode is None:
                    continue
                return  # the guard was killed, and something that escaped it holds the pipe open
            if not data:
                await guard.wait()
                return
            self.output.write(data)

    async def run(self, words: Sequence[str]) -> None:
        async with self.start(Path(words[0]).name, words) as process:
            if (code := await process.wait()) != 0:
                raise process.fault(code)

    async def ask(self, words: Sequence[str]) -> str:
        """What a short command prints."""
        output = Output(self.secrets)
        try:
            await asyncio.wait_for(replace(self, output=output).run(words), _ANSWER_SECONDS)
        except (Fault, TimeoutError) as error:
            raise unanswered(words, error, output) from error
        return output.text()


def unanswered(words: Sequence[str], error: Exception, output: Output) -> Fault:
    failure = f"`{' '.join(words)}` failed: {str(error) or 'no answer'}"
    return Fault("error", "\n".join((failure, *decisive(output.text()))))


async def _despite_cancellation(task: asyncio.Task[None]) -> None:
    """Nothing may go on while the command still runs, not even a cancelled caller."""
    cancelled = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled
