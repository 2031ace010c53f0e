"""A campaign through the `arbor` command, in a home of its own."""

import asyncio
import json
import os
import subprocess

from arbor_cli.local import programs
from arbor_eventstore.export.reading import read
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.source.builds import Builds
from arbor_schemas.analysis import evidence
from arbor_schemas.views import summary
from benchmarks.headline.setup import Answer
from tests.support.terminal import ARBOR


def arbor(folder, *words):
    env = {name: value for name, value in os.environ.items() if not name.startswith("ARBOR_CRED")}
    env["ARBOR_HOME"] = str(folder / "home")
    return json.loads(subprocess.check_output([*ARBOR, *map(str, words), "--json"], env=env))


def tune(setup, informed_by=None):
    """`informed_by` is the folder of an earlier run."""
    folder = setup.folder
    if arbor(folder, "list"):
        arbor(folder, "resume")
    else:
        file = setup.file()
        if informed_by:
            if not (informed_by / "answer.json").exists():
                raise SystemExit(f"`{folder.name}` learns from `{informed_by.name}`; run that first.")
            arbor(informed_by, "knowledge", "export", "-o", folder / "knowledge.json")
            arbor(folder, "knowledge", "import", folder / "knowledge.json")
        arbor(folder, "run", file)
    arbor(folder, "export", "-o", folder / "campaign.jsonl", "--artifacts")
    export = read(folder / "campaign.jsonl")
    state = export.ledger().state
    if informed_by and not (state.recalled and state.recalled.priors):
        raise SystemExit(f"`{folder.name}` recalled nothing of `{informed_by.name}`.")
    return _answer(setup, state, export.artifacts)


def _answer(setup, state, artifacts):
    settings = state.nodes[state.result.node].settings
    command = summary.best_command(state)
    if setup.source:
        patches = [artifacts[digest] for digest in state.patches(settings)]
        tree = asyncio.run(_build_copy(setup, state, settings, patches))
        command = command.substitute(str(setup.source), str(tree))
    holding = [trial for trial in state.trials if settings and settings.items() <= trial.settings.items()]
    confirmations = (c for c in state.comparisons if c.purpose == "confirm" and c.node == state.result.node)
    return Answer(
        settings=settings,
        command=command,
        launches=state.launches,
        claimed=state.result.gain.ratio if state.result.gain else None,
        noise=evidence.pooled_noise(state).standard_deviation,
        found_at=holding[0].id + 1 if holding else None,
        kept_at=max((comparison.trials[-1] + 1 for comparison in confirmations if comparison.trials), default=None),
    )


async def _build_copy(setup, state, settings, patches):
    """Builds in a copy of the source, so that the original's build stays as it is."""
    os.environ["ARBOR_BWRAP"] = str(programs.find("bwrap"))
    builds = Builds.of(state, setup.folder / "home" / "judged")
    return (await builds.get(Launcher.of(state.spec.serve), settings, patches)).tree
