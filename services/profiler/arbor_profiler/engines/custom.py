"""Any OpenAI-compatible server. An adapter overrides what its engine knows better."""

from collections.abc import Sequence
from pathlib import Path

from arbor_profiler.command import wrappers
from arbor_profiler.engines.program import Program
from arbor_profiler.errors import Fault
from arbor_profiler.load.client import Client
from arbor_profiler.process.launcher import Launcher
from arbor_schemas.settings import Settings, Value
from arbor_schemas.survey import Survey


class Engine:
    name = "custom"
    takes_address = False  # whether --host and --port can be added to any command
    key_variable = "API_KEY"  # that may hold the key which the server asks of clients
    variables: tuple[str, ...] = ()  # prefixes of the variables that tune it

    def recognises(self, command: Sequence[str]) -> bool:
        return self.program_end(command) > 0

    def program_end(self, command: Sequence[str]) -> int:
        """The index after the words that name this engine's program; 0 if there are none."""
        return 0

    def options_start(self, command: Sequence[str]) -> int:
        """The index of the first word that is addressed to the server."""
        inner = wrappers.inner_start(command)
        return max(1, inner + self.program_end(command[inner:]))

    async def ask(self, program: Program) -> Survey:
        """What the installed program says of itself: its version, flags and defaults."""
        return Survey(engine=self.name)

    def examine(self, survey: Survey, command: Sequence[str], launcher: Launcher) -> Survey:
        """Add what follows from the user's settings, such as facts about the model."""
        return survey

    def devices(self, survey: Survey, settings: Settings) -> int:
        """How many a launch uses, with these settings in force."""
        return survey.hardware.devices

    def profiling(self, survey: Survey, folder: Path) -> Settings | None:
        """The settings under which its own profiler can write to `folder`. None if it has no profiler."""
        return None

    async def start_profile(self, client: Client, folder: Path) -> None:
        raise NotImplementedError

    async def stop_profile(self, client: Client, folder: Path) -> list[Path]:
        """The devices' traces, once they are whole."""
        raise NotImplementedError

    async def prepare(
        self, step: str, value: Value, survey: Survey, command: Sequence[str], launcher: Launcher, folder: Path
    ) -> Settings:
        """Make the files of `prepare:STEP` in `folder`, and return the settings that use them."""
        raise Fault("error", f"a {self.name} engine has no step called {step}")
