"""Runs the installed engine with arguments such as `--help`, through any wrapper or container."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from arbor_profiler.command import wrappers
from arbor_profiler.errors import Fault
from arbor_profiler.host import ports
from arbor_profiler.process.launcher import Launcher
from arbor_schemas.measurements import Command
from arbor_schemas.spec import Serve

_TIMEOUT = 300  # seconds; vLLM imports all of itself before it prints its help


@dataclass(frozen=True)
class Program:
    words: Sequence[str]  # the program alone, or a wrapper's whole command
    serve: Serve
    launcher: Launcher

    async def run_with(self, *arguments: str) -> str:
        """Returns what the program prints."""
        words = wrappers.with_arguments(self.words, arguments)
        words = wrappers.with_variables(words, self.serve.env)
        port = ports.free_port()
        command = Command(words=tuple(wrappers.without_detach(words)), env=self.serve.env).with_port(port)
        launcher = replace(self.launcher, env=command.env)
        try:
            return await launcher.output_of(command.words, min(_TIMEOUT, self.serve.ready_timeout), server_port=port)
        finally:
            if self.serve.stop:  # the command may have left a container, or a server
                await _run_stop_command(
                    launcher.with_new_output(), Command(words=self.serve.stop).with_port(port).words
                )


async def _run_stop_command(launcher: Launcher, words: Sequence[str]) -> None:
    """Its exit code is ignored, since there may have been nothing to stop."""
    async with launcher.start("serve.stop", words) as process:
        if not await process.exits_within(_TIMEOUT):
            raise Fault("error", f"serve.stop did not finish within {_TIMEOUT} s")
