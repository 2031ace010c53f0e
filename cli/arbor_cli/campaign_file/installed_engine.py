"""What only the engine on this machine can tell: its flags, and whether it was built for a GPU."""

import asyncio
import os
import re
from collections.abc import Callable, Sequence
from functools import cached_property

from arbor_cli.campaign_file.commands import flag_value
from arbor_cli.campaign_file.problems import Problem
from arbor_schemas.build_commands import SOURCE
from arbor_schemas.spec import Serve, Spec
from arbor_schemas.survey import Survey

Locate = Callable[[Spec], Spec]  # gives the path of a program that Arbor fetches
_ENDS_CONTAINERS = re.compile(
    r"(sudo )?(\S*/)?(docker|podman|nerdctl) (container )?(rm|stop|kill)"
    r"( (-f|-v|-fv|-vf|-i|--force|--volumes|--ignore|(-t|-s|--time|--timeout|--signal)[ =]\w+))* (?P<names>.+)"
)


class InstalledEngine:
    """Asks the engine once at most, and only when needed: vLLM takes many seconds to print its help."""

    def __init__(self, spec: Spec, secrets: dict[str, str], locate: Locate | None, is_here: bool) -> None:
        self.notes: list[str] = []
        self._spec = spec
        self._secrets = secrets
        self._locate = locate
        self._is_here = is_here

    def check_frozen_names(self) -> None:
        from arbor_profiler.command import near_misses

        if not near_misses.names_to_check(self._spec):
            return
        survey = self._survey
        if survey is None and self._spec.serve.engine != "custom":
            self.notes.append("goal.frozen is checked against the engine's flags once the campaign starts")
        elif message := near_misses.first_near_miss(self._spec, survey or Survey(engine="custom")):
            raise Problem("goal.frozen", message)

    def can_use_gpu(self) -> bool:
        """Only llama.cpp is commonly installed without GPU support, and answers at once."""
        survey = self._survey if self._spec.serve.engine == "llama.cpp" else None
        return survey is None or bool(survey.facts.get("gpu_offload", True))

    @cached_property
    def _survey(self) -> Survey | None:
        from arbor_profiler.command import confinement, wrappers
        from arbor_profiler.engines import ENGINES
        from arbor_profiler.engines.support.program import Program
        from arbor_profiler.errors import Fault
        from arbor_profiler.host import hardware, occupancy
        from arbor_profiler.process.launcher import Launcher

        serve = self._spec.serve
        engine = ENGINES[serve.engine]
        if not self._is_here or not harmless_to_ask(serve):
            return None
        harmless = harmless_to_ask(self._locate(self._spec).serve if self._locate else serve)
        if harmless is None:
            return None
        launcher = Launcher.of(harmless, environment={**os.environ, **self._secrets})
        try:
            pool = hardware.campaign_gpus(harmless)
            query = confinement.query_on_idle_gpus(harmless, pool, occupancy.look(pool))
            command = query.serve.command
            words = command if wrappers.container_options(command) else command[: engine.options_start(command)]
            survey = query.corrected(asyncio.run(engine.query(Program(words, query.serve, launcher))))
        except (Fault, OSError):
            return None  # the profiler asks again, and reports why
        return survey if survey.flags else None


def harmless_to_ask(serve: Serve) -> Serve | None:
    """The command in a form that can be given --help without starting or stopping any server, if there is one.

    A wrapper script might ignore --help and load the model, and a program in `source` is not built yet.
    """
    from arbor_profiler.command import wrappers
    from arbor_profiler.engines import ENGINES

    if SOURCE in " ".join(serve.command):
        return None
    if wrappers.container_options(serve.command):
        return _with_own_container(serve)
    return serve.model_copy(update={"stop": None}) if ENGINES[serve.engine].recognises(serve.command) else None


def _with_own_container(serve: Serve) -> Serve | None:
    """`serve.stop` must not end the container of a campaign that is running. None if that cannot be ruled out."""
    name = flag_value(serve.command, "--name")
    if not name or not serve.stop or not _ends_only(serve.stop, name):
        return None
    renamed = {name: f"{name}-help", f"--name={name}": f"--name={name}-help"}
    position = next(index for index, word in enumerate(serve.command) if word.partition("=")[0] == "--name")
    command = [
        renamed.get(word, word) if index in (position, position + 1) else word
        for index, word in enumerate(serve.command)
    ]
    stop = [renamed.get(word, word) for word in serve.stop]
    return serve.model_copy(update={"command": tuple(command), "stop": tuple(stop)})


def _ends_only(stop: Sequence[str], name: str) -> bool:
    match = _ENDS_CONTAINERS.fullmatch(" ".join(stop))
    return match is not None and match["names"] == name == stop[-1]
