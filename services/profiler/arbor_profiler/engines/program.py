"""The installed engine, as something to put questions to."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from arbor_profiler.command import wrappers
from arbor_profiler.errors import Fault
from arbor_profiler.host import ports
from arbor_profiler.process.launcher import Launcher, unanswered
from arbor_profiler.process.output import Output
from arbor_schemas.measurements import Command
from arbor_schemas.spec import Serve

_PATIENCE = 300  # seconds; vLLM imports itself whole before it prints its help


@dataclass(frozen=True)
class Program:
    words: Sequence[str]  # the program alone, or a wrapper's whole command
    serve: Serve
    launcher: Launcher

    async def ask(self, *question: str) -> str:
        """What it prints, given these arguments."""
        words = wrappers.with_variables(wrappers.with_arguments(self.words, question), self.serve.env)
        command = Command(words=tuple(wrappers.attached(words)), env=self.serve.env).at(port := ports.free())
        launcher = replace(self.launcher, output=Output(self.launcher.secrets), env=command.env)
        try:
            await self._run(command.words, launcher, port)
        except (Fault, TimeoutError) as error:
            raise unanswered(command.words, error, launcher.output) from error
        return launcher.output.text()

    async def _run(self, words: Sequence[str], launcher: Launcher, port: int) -> None:
        try:
            async with asyncio.timeout(min(_PATIENCE, self.serve.ready_timeout)):
                await _answered(words, launcher, port)
        finally:
            if self.serve.stop:  # it may have left a container, or a server
                async with launcher.start("serve.stop", Command(words=self.serve.stop).at(port).words) as stop:
                    await asyncio.wait_for(stop.wait(), _PATIENCE)


async def _answered(words: Sequence[str], launcher: Launcher, port: int) -> None:
    async with launcher.start(Path(words[0]).name, words) as process:
        ended = asyncio.ensure_future(process.wait())
        try:
            while not (await asyncio.wait([ended], timeout=1))[0]:
                if any(listened == port for _, listened in process.listening()):
                    raise Fault("error", "it started a server instead of answering")
        finally:
            ended.cancel()
        if ended.result() != 0:
            raise process.fault(ended.result())
