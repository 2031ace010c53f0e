"""What this host offers a campaign, and which settings are in force before any change."""

import asyncio
import os
from collections.abc import Mapping

from arbor_profiler.command import options, wrappers
from arbor_profiler.engines import ENGINES, NAMES, detect
from arbor_profiler.engines.custom import Engine
from arbor_profiler.engines.program import Program
from arbor_profiler.errors import Fault
from arbor_profiler.host import hardware
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.process.secrets import SECRET_NAME
from arbor_profiler.source import builds, sandbox
from arbor_profiler.source.place import Place, own_command
from arbor_schemas.settings import ENV, Settings
from arbor_schemas.spec import Serve, Spec
from arbor_schemas.survey import Survey

_TUNING = ("OMP_", "GOMP_", "KMP_")


async def survey(spec: Spec, place: Place | None = None) -> Survey:
    """`place` is the built copy of `serve.source`, if there is one."""
    serve, launcher = spec.serve, Launcher.of(spec.serve)
    secrets = launcher.secrets
    if (engine := ENGINES.get(detect(serve))) is None:
        raise Fault("host", f"this profiler knows no engine called {serve.engine}; it knows {', '.join(NAMES)}")
    for text in (*serve.command, *serve.env.values(), *(serve.stop or ())):
        secrets.resolve(text)  # a missing one is found before it costs a launch
    found = await _ask(engine, serve, place.enter(launcher, serve.command, devices=True) if place else launcher)
    if place:
        built = {"settings": found.settings | builds.options(place), "sandbox": sandbox.program() is not None}
        found = found.model_copy(update=built)
    gpus = hardware.gpus(serve) if found.facts.get("gpu_offload", True) else []  # a CPU build leaves them idle
    inherited = {name: secrets.redact(value) for name, value in os.environ.items() if not SECRET_NAME.search(name)}
    if wrappers.container(serve.command):
        inherited = wrappers.variables(serve.command)
        found = found.model_copy(update={"facts": found.facts | {"container": True}})
    update = {"hardware": hardware.describe(gpus), "settings": in_force(spec, engine, found, inherited)}
    return await asyncio.to_thread(
        engine.examine, found.model_copy(update=update), wrappers.unquoted(own_command(serve)), launcher
    )


async def _ask(engine: Engine, serve: Serve, launcher: Launcher) -> Survey:
    """A wrapper owes us no answer: its server can still be tuned through knobs."""
    if engine.recognises(serve.command) and not wrappers.container(serve.command):
        return await engine.ask(Program(serve.command[: engine.options_start(serve.command)], serve, launcher))
    try:
        found = await engine.ask(Program(serve.command, serve, launcher))
    except Fault as fault:
        reason = launcher.secrets.redact(str(fault)).partition("\n")[0][-300:]
    else:
        if found.flags or engine.name == Engine.name:
            return found
        reason = "its answer to --help listed none"
    note = (
        f"The playbook's flags are left out, since {engine.name} could not be asked for its own through this command "
        f"({reason}). Have the command pass {wrappers.ARGS} on to the server, or list flags under `knobs`."
    )
    return Survey(engine=engine.name, facts={"note": note})


def in_force(spec: Spec, engine: Engine, found: Survey, inherited: Mapping[str, str]) -> Settings:
    """The engine's defaults, then the knobs', then the environment, then the command."""
    command = wrappers.unquoted(spec.serve.command)
    defaults = {found.canonical(knob.key): knob.default for knob in spec.knobs if knob.default is not None}
    switches = [knob.key for knob in spec.knobs if all(isinstance(value, bool) for value in knob.values)]
    given = options.read(command[engine.options_start(command) :], found, switches)
    return {**found.settings, **defaults, **_variables(spec, engine, found, inherited), **given}


def _variables(spec: Spec, engine: Engine, found: Survey, inherited: Mapping[str, str]) -> Settings:
    """Only those that tune the server: the rest of the environment is nobody's business."""
    knobs, prefixes = {knob.env for knob in spec.knobs}, _TUNING + engine.variables
    tuning = {name: value for name, value in inherited.items() if name in knobs or name.startswith(prefixes)}
    flags, settings = {flag.variable: flag for flag in found.flags}, Settings()
    for name, value in {**tuning, **spec.serve.env}.items():
        if flag := flags.get(name):
            settings[flag.names[0]] = value if flag.takes_value else options.enabled(value)
        if not flag or name in knobs:
            settings[ENV + name] = value
    return settings
