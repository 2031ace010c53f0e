"""A campaign through the `arbor` command, in a home of its own."""

import asyncio
import json
import os
import subprocess

from arbor_cli import programs
from arbor_cli.exports.reading import read
from arbor_profiler.process import Launcher
from arbor_profiler.source.builds import Builds
from arbor_schemas import evidence, summary
from benchmarks.headline.setting import Answer
from tests.support.terminal import ARBOR


def arbor(folder, *words):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("ARBOR_CRED", "ANTHROPIC_"))}
    env["ARBOR_HOME"] = str(folder / "home")
    return json.loads(subprocess.check_output([*ARBOR, *map(str, words), "--json"], env=env))


def tune(setting, informed_by=None):
    """`informed_by` is the folder of an earlier run."""
    folder = setting.folder
    if arbor(folder, "list"):
        arbor(folder, "resume")
    else:
        file = setting.file()
        if informed_by:
            if not (informed_by / "answer.json").exists():
                raise SystemExit(f"`{folder.name}` learns from `{informed_by.name}`; run that first.")
            arbor(informed_by, "knowledge", "export", "-o", folder / "knowledge.json")
            arbor(folder, "knowledge", "import", folder / "knowledge.json")
        arbor(folder, "run", file)
    arbor(folder, "export", "-o", folder / "campaign.jsonl", "--artifacts")
    return _answer(setting, read(folder / "campaign.jsonl").ledger().state)


def _answer(setting, state):
    settings, command = state.nodes[state.result.node].settings, summary.best(state)
    if setting.source:
        command = command.filled(str(setting.source), str(asyncio.run(_built(setting, state, settings))))
    screens = (t for t in state.trials if t.order.purpose == "screen" and evidence.measured(t))
    return Answer(
        settings=settings,
        command=command,
        launches=state.launches,
        claimed=state.result.gain and state.result.gain.ratio,
        noise=evidence.noise(state).deviation,
        found_at=next(trial.id + 1 for trial in state.trials if settings.items() <= trial.settings.items()),
        readings=[(trial.id + 1, summary.ratio(state, [trial], evidence.calibrations(state))) for trial in screens],
    )


async def _built(setting, state, settings):
    """In a copy, so that the original's build stays as it is."""
    os.environ["ARBOR_BWRAP"] = str(programs.find("bwrap"))
    builds = Builds.of(state, setting.folder / "home" / "judged")
    return (await builds.get(Launcher.of(state.spec.serve), settings)).tree
