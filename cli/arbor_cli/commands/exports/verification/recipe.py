"""What an export recommends, as a campaign with nothing left to do but its final comparison."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from arbor_cli import campaign_file
from arbor_cli.view.paste import shell_line
from arbor_eventstore.export.audit import Audit
from arbor_profiler.command import render
from arbor_profiler.engines import ENGINES
from arbor_schemas import build_commands
from arbor_schemas.errors import BadInput, Failed
from arbor_schemas.events import Gain
from arbor_schemas.measurements import Command
from arbor_schemas.settings import BUILD, PATCH, PREPARE, Settings, describe
from arbor_schemas.state import ROOT, Comparison, Node, State
from arbor_schemas.survey import Survey

CANDIDATE = 1
LEAST_PAIRS = 3


@dataclass(frozen=True)
class Recipe:
    state: State
    artifacts: dict[str, bytes]
    secrets: dict[str, str]
    claimed: Gain
    requests: int | None = None  # in each timed run, where the claim rests on a lighter load than the workload

    @property
    def settings(self) -> Settings:
        return self.state.nodes[CANDIDATE].settings


def of(found: Audit, file: str, own: Path | None, pairs: int | None) -> Recipe:
    """`own` is a campaign file that says how the original is served and loaded here."""
    old = found.ledger.state
    if found.flaw:
        raise Failed(f"{file} fails the audit at {found.flaw}")
    if not (old and old.result):
        raise BadInput(f"{file} holds no recipe: {found.unfinished}")
    if old.result.node == ROOT or not old.result.gain:
        raise BadInput(f"{file} holds no recipe: its campaign handed back the original")
    spec, inputs, artifacts, hidden = old.spec, _inputs(old), dict(found.export.artifacts), {}
    if own:
        campaign = campaign_file.load(own)
        spec, inputs, hidden = campaign.spec, {name: name for name in campaign.inputs}, campaign.secrets
        artifacts |= campaign.inputs
    settings, count = old.nodes[old.result.node].settings, pairs or max(LEAST_PAIRS, len(old.result.trials) // 2)
    if not artifacts.keys() >= {*inputs.values(), *old.patches(settings)}:
        raise BadInput(f"{file} lacks the datasets or patches that its recipe needs; export it with --artifacts")
    if spec.serve.source is None and any(key.startswith((BUILD, PATCH)) for key in settings):
        raise BadInput(f"{own}: serve.source: is needed, since the recipe changes the build")
    if spec.serve.engine not in ENGINES:
        raise BadInput(f"{file} is for the engine {spec.serve.engine}, which this release lacks; upgrade Arbor")
    started = old.started.model_copy(update={"spec": spec, "inputs": inputs, "seed": secrets.randbits(31)})
    state = State(f"verify-{secrets.token_hex(4)}", started, started_at=0, clock=0, tasks=old.tasks)
    state = state.with_node(Node(CANDIDATE, ROOT, change=dict(settings), settings=settings))
    state = state.with_comparison(Comparison(0, "final", CANDIDATE, ROOT, count, 0, None))
    requests = next((old.trials[trial].order.requests for trial in old.result.trials), None)
    return Recipe(state, artifacts, hidden, old.result.gain, None if own else requests)


def _inputs(state: State) -> dict[str, str]:
    """The tree that was sent to a fleet is used only where this host has none: it may be what was upgraded."""
    wanted = ("prompts", "questions", *(() if Path(state.spec.serve.source or ".").is_dir() else ["source"]))
    return {name: digest for name, digest in state.started.inputs.items() if name in wanted}


def commands(recipe: Recipe) -> Iterator[str]:
    """From the settings that will be launched, and never from what the export says was launched then."""
    spec, settings = recipe.state.spec, recipe.settings
    serve, flags = spec.serve, {k: v for k, v in settings.items() if not k.startswith((BUILD, PATCH, PREPARE))}
    for label, changes in ("The original", {}), ("The recipe", flags):
        yield f"{label}:"
        yield "  " + shell_line(render.configure(serve, Survey(engine=serve.engine), changes), serve.cwd)
    if prepared := {key: value for key, value in settings.items() if key.startswith(PREPARE)}:
        yield f"  on a copy of its model, made by the engine's own tool: {describe(prepared)}"
    for label, words in ("To stop it:", serve.stop), ("To score it:", spec.goal.accuracy.command):
        yield from (label, f"  {shell_line(Command(words=words), serve.cwd)}") if words else ()
    if serve.source:
        yield from _source(recipe)


def _source(recipe: Recipe) -> Iterator[str]:
    serve, settings, packed = recipe.state.spec.serve, recipe.settings, recipe.state.started.inputs.get("source")
    origin = (
        f"the tree IN THE EXPORT ({packed[:12]}), since this host has no {serve.source}" if packed else serve.source
    )
    yield f"{{source}} is a copy of {origin}."
    yield "It runs in a sandbox only if bubblewrap works here" + (
        "; the export lets its patches run without one." if serve.patch_without_sandbox else "."
    )
    yield from (f"  the sandbox may also read {path}" for path in serve.readable)
    builds = dict.fromkeys(tuple(words) for each in ({}, settings) for words in build_commands.commands(serve, each))
    yield from (f"To build it, in that copy: {shell_line(Command(words=words), '.')}" for words in builds)
    for digest in recipe.state.patches(settings):
        yield "With this patch:"
        yield from (f"  {line}" for line in recipe.artifacts[digest].decode(errors="replace").split("\n"))
