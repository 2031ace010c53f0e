"""What this host offers a campaign, and which settings are in force before any change."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence

from arbor_profiler import dispatch
from arbor_profiler.command import confinement, options, wrappers
from arbor_profiler.engines import ENGINES, NAMES, detect
from arbor_profiler.engines.base import Engine
from arbor_profiler.engines.support.program import Program
from arbor_profiler.errors import Fault
from arbor_profiler.host import hardware, notes, occupancy
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.source import builds, sandbox
from arbor_profiler.source.source_copy import SourceCopy, command_on_users_tree
from arbor_schemas.secrets import holds_secret, is_secret
from arbor_schemas.settings import ENV, Settings
from arbor_schemas.spec import Serve, Spec
from arbor_schemas.survey import Survey
from arbor_schemas.telemetry import GpuStatus

_OPENMP_PREFIXES = ("OMP_", "GOMP_", "KMP_")

Ask = Callable[[Engine, Serve, Launcher], Awaitable[Survey]]


async def survey(
    spec: Spec,
    copy: SourceCopy | None = None,
    ask: Ask | None = None,
    environment: Mapping[str, str] | None = None,
) -> Survey:
    """`copy` is the built copy of `serve.source`, if there is one.

    `ask` takes the place of `query_engine`, and `environment` that of this process's.
    """
    serve = spec.serve
    launcher = Launcher.of(serve, environment=environment)
    ask = ask or query_engine
    engine = ENGINES.get(detect(serve))
    if engine is None:
        raise Fault("host", f"this profiler knows no engine called {serve.engine}; it knows {', '.join(NAMES)}")
    for text in (*serve.command, *serve.env.values(), *(serve.stop or ())):
        launcher.secrets.resolve(text)  # raises for a missing secret, before that costs a launch

    pool = hardware.campaign_gpus(serve)
    confinement.check_stays_in_pool(serve, pool)
    statuses = await asyncio.to_thread(occupancy.look, pool)
    query = confinement.query_on_idle_gpus(serve, pool, statuses)

    if copy:
        found = await ask(engine, query.serve, copy.launcher(launcher, serve.command, devices=True))
        settings = found.settings | builds.cmake_options(copy)
        found = found.model_copy(update={"settings": settings, "sandbox": sandbox.find_bwrap() is not None})
    else:
        found = await ask(engine, query.serve, launcher)
    found = query.corrected(found)

    if wrappers.container_options(serve.command):
        inherited = wrappers.container_variables(serve.command)
        found = found.model_copy(update={"facts": found.facts | {"container": True}})
    else:
        inherited = _environment_without_secrets(launcher)

    gpus = pool if found.facts.get("gpu_offload", True) else []  # a CPU build uses none
    settings = _with_references_resolved(settings_in_force(spec, engine, found, inherited), launcher)
    found = found.model_copy(update={"hardware": hardware.describe(gpus), "settings": settings})
    found = _with_gpus_per_launch(found, engine, serve, statuses) if gpus else found
    found = await asyncio.to_thread(_with_missing_tools, found, gpus)
    server_words = list(map(launcher.secrets.resolve_settings, wrappers.server_words(command_on_users_tree(serve))))
    found = await asyncio.to_thread(engine.add_model_facts, found, server_words, launcher)
    return await asyncio.to_thread(engine.add_capacity, found, serve, launcher)


def _with_gpus_per_launch(found: Survey, engine: Engine, serve: Serve, gpus: tuple[GpuStatus, ...]) -> Survey:
    """A server that takes every GPU that it sees is shown as many as are idle now, in every launch."""
    idle = sum(serve.share_devices or not gpu.occupied for gpu in gpus)
    if dispatch.is_pinned(serve):
        return found.model_copy(update={"notes": (notes.PINNED_GPUS,)}) if idle < len(gpus) else found
    with_one_more = _with_devices(found, len(gpus) + 1)
    takes_all = engine.device_count(with_one_more, found.settings) > engine.device_count(found, found.settings)
    count = 1 if gpus[0].mig is not None else idle or len(gpus)  # a process can use only one MIG slice
    if not takes_all or count == len(gpus):
        return found
    return _with_devices(found, count).model_copy(update={"notes": (notes.fewer_gpus(count, len(gpus)),)})


def _with_missing_tools(found: Survey, gpus: Sequence[hardware.Gpu]) -> Survey:
    may_be_python = found.engine != "llama.cpp" and not found.facts.get("container")
    return found.model_copy(update={"notes": (*found.notes, *notes.missing_tools(gpus, may_be_python))})


def _with_references_resolved(settings: Settings, launcher: Launcher) -> Settings:
    """In a fleet, `${TP}` is the profiler's own variable, and decides how many devices a launch takes."""
    resolved = dict(settings)
    for key, value in settings.items():
        if isinstance(value, str) and not is_secret(key):
            resolved[key] = launcher.secrets.resolve_settings(value)
    return resolved


def _with_devices(found: Survey, count: int) -> Survey:
    return found.model_copy(update={"hardware": found.hardware.model_copy(update={"devices": count})})


def _environment_without_secrets(launcher: Launcher) -> dict[str, str]:
    redact = launcher.secrets.redact
    return {name: redact(value) for name, value in os.environ.items() if not holds_secret(name, value)}


async def query_engine(engine: Engine, serve: Serve, launcher: Launcher) -> Survey:
    """A wrapper that does not answer `--help` is no error: its server can still be tuned through knobs."""
    if engine.recognises(serve.command) and not wrappers.container_options(serve.command):
        program_words = serve.command[: engine.options_start(serve.command)]
        return await engine.query(Program(program_words, serve, launcher))
    try:
        found = await engine.query(Program(serve.command, serve, launcher))
    except Fault as fault:
        reason = launcher.secrets.redact(str(fault)).partition("\n")[0][-300:]
    else:
        if found.flags or engine.name == Engine.name:
            return found
        reason = "its answer to --help listed none"
    note = (
        f"The playbook's flags are left out, since {engine.name}'s flags could not be listed through this command "
        f"({reason}). Have the command pass {wrappers.ARGS} on to the server, or list flags under `knobs`."
    )
    return Survey(engine=engine.name, facts={"note": note})


def settings_in_force(spec: Spec, engine: Engine, found: Survey, inherited: Mapping[str, str]) -> Settings:
    """From the weakest to the strongest: the engine's defaults, the knobs' defaults, the environment, the command."""
    command = wrappers.server_words(spec.serve.command)
    defaults = {found.canonical(knob.key): knob.default for knob in spec.knobs if knob.default is not None}
    switches = [knob.key for knob in spec.knobs if all(isinstance(value, bool) for value in knob.values)]
    given = options.read(command[engine.options_start(command) :], found, switches)
    return {**found.settings, **defaults, **_settings_from_variables(spec, engine, found, inherited), **given}


def _settings_from_variables(spec: Spec, engine: Engine, found: Survey, inherited: Mapping[str, str]) -> Settings:
    """Of the inherited variables, only those that tune the server: the rest must not be published."""
    knob_variables = {knob.env for knob in spec.knobs}
    prefixes = _OPENMP_PREFIXES + engine.variable_prefixes
    tuning = {name: value for name, value in inherited.items() if name in knob_variables or name.startswith(prefixes)}
    flags_by_variable = {flag.variable: flag for flag in found.flags}
    settings = Settings()
    for name, value in {**tuning, **spec.serve.env}.items():
        flag = flags_by_variable.get(name)
        if flag:
            settings[flag.names[0]] = value if flag.takes_value else options.is_enabled(value)
        if not flag or name in knob_variables:
            settings[ENV + name] = value
    return settings
