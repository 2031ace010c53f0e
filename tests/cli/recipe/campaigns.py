"""Simulated campaigns on real commands: a profiler's own code surveys each, and writes the answer into it."""

import argparse
import shlex
from dataclasses import dataclass
from functools import cache

from arbor_cli.campaign_file.commands import split_leading_variables
from arbor_cli.recipe import Options, write
from arbor_profiler import render
from arbor_profiler.command import wrappers
from arbor_profiler.engines import ENGINES, detect
from arbor_profiler.engines.support import argparse_help
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.survey import settings_in_force
from arbor_schemas import events as e
from arbor_schemas.measurements import Command
from arbor_schemas.settings import BUILD, PREPARE
from arbor_schemas.spec import Goal, Serve
from arbor_schemas.survey import Hardware, Survey
from tests.gpu_host import arguments
from tests.support.script import keep
from tests.support.sim import Campaign
from tests.support.world import World

PREPARED = "/profiler/work/model-0123456789ab-Q8_0.gguf"
VERSIONS = {"vllm": "0.35.0", "sglang": "1.0.1", "llama.cpp": "6123 (abc1234)", "custom": ""}


@dataclass
class RealCommands(World):
    surveyed: Survey | None = None

    def survey(self):
        return self.surveyed

    def launch(self, state, trial, now):
        serve = state.spec.serve
        settings = {key: value for key, value in trial.settings.items() if not key.startswith((PREPARE, BUILD))}
        if "prepare:quantize" in trial.settings:
            settings["--model"] = PREPARED
        command = render.configure(serve, self.surveyed, settings).with_port()
        chosen = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": "3"} if serve.devices else {}
        devices = ENGINES[serve.engine].device_count(self.surveyed, state.effective(settings))
        fields = {"command": Command(words=command.words, env=command.env | chosen), "devices": devices}
        return super().launch(state, trial, now).model_copy(update=fields)


def started(command, kind="cuda", version=None, inherited=None, goal=None, **fields):
    env, words = split_leading_variables(shlex.split(command))
    serve = Serve(command=tuple(words), env=env, **fields)
    serve = serve.model_copy(update={"engine": detect(serve)})
    world = RealCommands({}, noise=0.001, options={"serve": serve, "goal": Goal(**goal or {})})
    world.surveyed = _survey(world.spec(1), kind, version, inherited or {})
    world.speed = lambda settings: 1 if settings == world.surveyed.settings else 4
    return Campaign(world)


def finished(command, change=None, **options):
    """A campaign whose answer is this change, or else the original."""
    campaign = started(command, **options)
    while not campaign.state.reference:
        campaign.critic() or campaign.profiler() or campaign.orchestrator() or campaign.specialist()
    while campaign.critic() or campaign.profiler():
        pass
    if change:
        keep(campaign, change)
    campaign.must("operator", e.StopRequested())
    campaign.run()
    assert campaign.handed_back == (change or {}), campaign.state.result
    return campaign


def recipe(campaign, format, **options):
    return write(campaign.state, format, Options(**options))


def _survey(spec, kind, version, inherited):
    serve = spec.serve
    engine = ENGINES[serve.engine]
    flags, defaults = _help(engine.name) if engine.name in ("vllm", "sglang") else ((), {})
    found = Survey(
        engine=engine.name,
        version=VERSIONS[engine.name] if version is None else version,
        flags=flags,
        settings={name: value for name, value in defaults.items() if name != "--model"},
        hardware=Hardware(kind=kind, name="H100"),
        facts={"container": True} if wrappers.container_options(serve.command) else {},
    )
    found = found.model_copy(update={"settings": settings_in_force(spec, engine, found, inherited)})
    return engine.add_model_facts(found, wrappers.server_words(serve.command), Launcher.of(serve))


@cache
def _help(engine):
    parser = argparse.ArgumentParser(formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    arguments.add_flags(parser, engine)
    return argparse_help.parse(parser.format_help())
