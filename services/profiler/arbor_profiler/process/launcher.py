"""Starts commands under the guard (`guard.py`), so that none is left running."""

import asyncio
import json
import os
import shutil
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from arbor_common.cancelling import wait_despite_cancellation
from arbor_profiler.errors import Fault
from arbor_profiler.process import hidden_files
from arbor_profiler.process.handle import Process
from arbor_profiler.process.output import Output, error_excerpt
from arbor_profiler.process.secrets import Secrets
from arbor_schemas.build_commands import SOURCE
from arbor_schemas.spec import Serve

COMMAND = "{command}"
_GUARD = (sys.executable, "-P", str(Path(__file__).with_name("guard.py")))
_POLL_INTERVAL = 1


@dataclass(frozen=True)
class Launcher:
    """Where commands run, and where their output goes. Their words may hold `${NAME}`."""

    cwd: Path
    secrets: Secrets
    output: Output
    env: Mapping[str, str] = field(default_factory=dict)  # added to the profiler's own environment
    locks: tuple[int, ...] = ()  # file descriptors, which the guard holds until the command has ended
    grace: float = 1  # seconds from SIGTERM to SIGKILL
    wrapper: Sequence[str] = (COMMAND,)  # such as a profiler that must start the command itself
    source: str = SOURCE  # the path that replaces `{source}`
    sandbox: Sequence[str] = ()  # the words to put before a command to run it in the sandbox
    shown: Sequence[Path] = ()  # the host's files and folders that the sandbox shows
    patched: bool = False  # commands may run a specialist's code
    overlay: Mapping[str, str] = field(default_factory=dict)  # variables that point Python at a copy of the source
    sockets: tuple[int, ...] = ()  # file descriptors for the command to inherit
    verbatim: bool = False  # the words are a specialist's, so `${NAME}` in them is only text
    on_output: Callable[[bytes], None] | None = None  # is also given what commands print

    @classmethod
    def of(cls, serve: Serve, locks: tuple[int, ...] = (), environment: Mapping[str, str] | None = None) -> "Launcher":
        secrets = Secrets(environment or os.environ)
        return cls(Path(serve.cwd).absolute(), secrets, Output(secrets), serve.env, locks)

    @property
    def environment(self) -> dict[str, str]:
        resolved = {name: self.resolve(text) for name, text in self.env.items()}
        return {**self.secrets.environment, **resolved, **self.overlay}

    def resolve(self, text: str) -> str:
        """Fills in `{source}` and `${NAME}`."""
        return self.secrets.resolve(text.replace(SOURCE, self.source))

    def which(self, program: str) -> str | None:
        """The file that a command starting with `program` would run."""
        path = self.environment.get("PATH", os.defpath)
        return shutil.which(self.cwd / program if os.sep in program else program, path=path)

    def sandbox_remedy(self, program: str) -> str:
        """Words for the message of a failed command, if its output points to a file that the sandbox hides.

        A patch could print any path, to learn whether the host has it, or to have the user make it readable.
        """
        if not self.sandbox or self.patched:
            return ""
        return hidden_files.remedy(self.output.text(), self.cwd, self.shown, self.which(self.resolve(program)))

    def with_new_output(self) -> "Launcher":
        return replace(self, output=Output(self.secrets))

    @asynccontextmanager
    async def start(self, name: str, words: Sequence[str], stop: Sequence[str] = ()) -> AsyncIterator[Process]:
        """Runs the command for the length of the block, and then `stop`. Messages call the command `name`."""
        plan = self._guard_plan(words, stop)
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
        collecting = asyncio.create_task(self._collect_output(guard))
        try:
            guard.stdin.write(plan.encode() + b"\n")
            yield Process(name, guard)
        finally:
            guard.stdin.close()
            await wait_despite_cancellation(collecting)

    async def run(self, words: Sequence[str]) -> None:
        async with self.start(Path(words[0]).name, words) as process:
            await process.wait_for_success()

    async def output_of(self, words: Sequence[str], timeout: float = 120, server_port: int | None = None) -> str:
        """What a short command prints.

        A wrapper script may ignore `--help` and start its server. With `server_port`, that fails without waiting.
        """
        launcher = self.with_new_output()
        try:
            async with asyncio.timeout(timeout), launcher.start(Path(words[0]).name, words) as process:
                while not await process.exits_within(_POLL_INTERVAL):
                    if server_port and process.listener_on(server_port):
                        raise Fault("error", "it started a server instead of answering")
                await process.wait_for_success()
        except (Fault, TimeoutError) as error:
            summary = f"`{' '.join(words)}` failed: {str(error) or 'no answer'}{launcher.sandbox_remedy(words[0])}"
            raise Fault("error", "\n".join((summary, *error_excerpt(launcher.output.text())))) from error
        return launcher.output.text(keep_words=True)

    def _guard_plan(self, words: Sequence[str], stop: Sequence[str]) -> str:
        if not self.verbatim:
            words = [self.resolve(word) for word in words]
        env = self.environment
        if self.sandbox:  # variables such as LD_PRELOAD must not reach the sandbox's own programs
            assignments = [f"{name}={env[name]}" for name in self.env]
            words = [*self.sandbox, "env", *assignments, *words]
            env = dict(self.secrets.environment)
        wrapped: list[str] = []
        for word in self.wrapper:
            wrapped += words if word == COMMAND else [self.resolve(word)]
        stop = [self.resolve(word) for word in stop]
        return json.dumps({"words": wrapped, "stop": stop, "env": env, "grace": self.grace, "fds": self.sockets})

    async def _collect_output(self, guard: asyncio.subprocess.Process) -> None:
        """Returns once the guard has exited."""
        assert guard.stderr
        while True:
            try:
                data = await asyncio.wait_for(guard.stderr.read(1 << 16), _POLL_INTERVAL)
            except TimeoutError:
                if guard.returncode is None:
                    continue
                return  # the guard was killed, and a process that escaped it holds the pipe open
            if not data:
                await guard.wait()
                return
            self.output.write(data)
            if self.on_output:
                self.on_output(data)
