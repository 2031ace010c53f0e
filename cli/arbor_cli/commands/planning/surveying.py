"""The engine and the devices that a plan is made for, found without starting, stopping or building anything."""

import asyncio
from collections.abc import Mapping
from typing import NamedTuple

from pyrsistent import pmap

from arbor_cli.campaign_file.installed_engine import harmless_to_ask
from arbor_cli.local import services
from arbor_profiler import offers
from arbor_profiler import survey as surveys
from arbor_profiler.command import near_misses
from arbor_profiler.engines import ENGINES
from arbor_profiler.engines.base import Engine
from arbor_profiler.errors import Fault
from arbor_profiler.process.launcher import Launcher
from arbor_schemas.build_commands import SOURCE
from arbor_schemas.errors import BadInput, Failed
from arbor_schemas.events import CampaignStarted, HostSurveyed
from arbor_schemas.spec import Serve, Spec
from arbor_schemas.state import Profiler, State
from arbor_schemas.survey import Hardware, Survey


class Surveyed(NamedTuple):
    state: State  # as the campaign's would be before its first launch; it is never logged
    origin: str  # fresh, earlier or none
    campaign: str | None = None  # that an earlier survey comes from
    note: str = ""


def on_this_host(spec: Spec, secrets: Mapping[str, str], last: State | None) -> Surveyed:
    """`last` is the latest campaign that surveyed this command."""
    serve = spec.serve
    if serve.engine == Engine.name or harmless_to_ask(serve):
        return Surveyed(_with_devices(spec, _survey(spec, secrets)), "fresh")
    cause = f"The engine was not asked for its flags, since {_why_not_asked(serve)}."
    if last:
        note = f"{cause} They are those that campaign {last.id} found."
        return Surveyed(_with_devices(spec, _reused(spec, last)), "earlier", last.id, note)
    note = (
        f"{cause} The run will ask, and add the playbook's flags. To see those now, plan the engine's own command, "
        "or run arbor bench on this one first."
    )
    return Surveyed(_with_devices(spec, _survey(spec, secrets)), "none", note=note)


def in_fleet(spec: Spec, last: State | None) -> Surveyed:
    """A profiler surveys its host only for a campaign that has started."""
    if last:
        note = (
            f"The engine and the devices are as campaign {last.id} last saw them: profilers are not asked for a plan."
        )
        return Surveyed(_unstarted(spec, _reused(spec, last), last.profilers), "earlier", last.id, note)
    unknown = Survey(engine=Engine.name, hardware=Hardware(kind="unknown"))  # so that no playbook applies
    settings = surveys.settings_in_force(spec, ENGINES[spec.serve.engine], unknown, {})
    note = (
        "No profiler has surveyed this command, so the devices and the playbook's actions are unknown. "
        "Run arbor bench on it first, or arbor plan on a profiler's host, without credentials."
    )
    return Surveyed(_unstarted(spec, unknown.model_copy(update={"settings": settings}), {}), "none", note=note)


def _survey(spec: Spec, secrets: Mapping[str, str]) -> Survey:
    environment = services.environment("profiler", spec, secrets)
    try:
        survey = asyncio.run(surveys.survey(spec, ask=_ask_if_harmless, environment=environment))
        offers.check_hardware(spec.serve, survey)
    except Fault as fault:
        raise Failed(f"the campaign could not start on this host: {fault}") from None
    if near_miss := near_misses.first_near_miss(spec, survey):
        raise BadInput(f"goal.frozen: {near_miss}")
    return survey


async def _ask_if_harmless(engine: Engine, serve: Serve, launcher: Launcher) -> Survey:
    harmless = harmless_to_ask(serve)
    return await surveys.query_engine(engine, harmless, launcher) if harmless else Survey(engine=engine.name)


def _why_not_asked(serve: Serve) -> str:
    if SOURCE in " ".join(serve.command):
        return "it has to be built first"
    return "running this command with --help, and then any serve.stop, might start or stop a server"


def _reused(spec: Spec, earlier: State) -> Survey:
    """The knobs' defaults may have changed."""
    assert earlier.survey
    settings = surveys.settings_in_force(spec, ENGINES[spec.serve.engine], earlier.survey, {})
    defaults = {earlier.survey.canonical(knob.key) for knob in spec.knobs if knob.default is not None}
    changed = {key: value for key, value in settings.items() if key in defaults}
    return earlier.survey.model_copy(update={"settings": earlier.survey.settings | changed, "rival": None})


def _with_devices(spec: Spec, survey: Survey) -> State:
    offer = offers.offer(_unstarted(spec, survey, {}), survey)
    return _unstarted(spec, survey, {"here": Profiler("", offer, first_trial=0)})


def _unstarted(spec: Spec, survey: Survey, profilers: Mapping[str, Profiler]) -> State:
    state = State("plan", CampaignStarted(root_key="", spec=spec, seed=0), started_at=0, clock=0)
    return state.replace(surveyed=HostSurveyed(survey=survey), profilers=pmap(profilers))
