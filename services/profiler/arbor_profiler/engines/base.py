"""The base class of every engine adapter."""

from collections.abc import Sequence
from pathlib import Path

from arbor_profiler.command import wrappers
from arbor_profiler.engines.support.program import Program
from arbor_profiler.errors import Fault
from arbor_profiler.load.client import Client
from arbor_profiler.process.launcher import Launcher
from arbor_schemas.settings import Settings, Value
from arbor_schemas.spec import Serve
from arbor_schemas.survey import Survey


class Engine:
    """As it stands, this is the `custom` engine: any OpenAI-compatible server. An adapter overrides what it knows."""

    name = "custom"
    takes_address = False  # whether --host and --port can be added to any command
    key_variable = "API_KEY"  # the environment variable that may hold the server's API key
    variable_prefixes: tuple[str, ...] = ()  # of the environment variables that tune the engine
    metrics_flag = ""  # the switch that turns on `/metrics`, where that is off by default

    def recognises(self, command: Sequence[str]) -> bool:
        """Whether the command starts this engine."""
        return self.program_end(command) > 0

    def program_end(self, command: Sequence[str]) -> int:
        """The index after the words that name this engine's program; 0 if there are none."""
        return 0

    def options_start(self, command: Sequence[str]) -> int:
        """The index of the first word that is addressed to the server."""
        start = wrappers.index_after_image(command)
        return max(1, start + self.program_end(command[start:]))

    async def query(self, program: Program) -> Survey:
        """Runs the installed program to learn its version, flags and defaults."""
        return Survey(engine=self.name)

    def add_model_facts(self, survey: Survey, command: Sequence[str], launcher: Launcher) -> Survey:
        """Adds what follows from the user's settings, such as facts about the model."""
        return survey

    def add_capacity(self, survey: Survey, serve: Serve, launcher: Launcher) -> Survey:
        """Adds the limits in force, the memory that the model needs, and the other models that the user named."""
        return survey

    def device_count(self, survey: Survey, settings: Settings) -> int:
        """How many devices a launch uses, with these settings in force."""
        return survey.hardware.devices

    def metrics_settings(self, survey: Survey) -> Settings:
        """The settings that make the server answer `/metrics`. Only a profiled launch gets them."""
        return {self.metrics_flag: True} if survey.flag(self.metrics_flag) else {}

    def profiler_settings(self, survey: Survey, folder: Path) -> Settings | None:
        """The settings that let the engine's own profiler write to `folder`. None if it has no profiler."""
        return None

    async def start_profile(self, client: Client, folder: Path) -> None:
        raise NotImplementedError

    async def stop_profile(self, client: Client, folder: Path) -> list[Path]:
        """Returns the devices' trace files, once they are completely written."""
        raise NotImplementedError

    async def prepare(
        self, step: str, value: Value, survey: Survey, command: Sequence[str], launcher: Launcher, folder: Path
    ) -> Settings:
        """Makes the files of `prepare:STEP` in `folder`, and returns the settings that use them."""
        raise Fault("error", f"a {self.name} engine has no step called {step}")
