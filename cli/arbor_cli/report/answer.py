"""What a reviewer reads first: whether accuracy held, and what to run."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from arbor_cli.view.paste import shell_line
from arbor_schemas import build_commands
from arbor_schemas.analysis import evidence, metrics
from arbor_schemas.analysis.accuracy import damage
from arbor_schemas.fingerprints import fingerprint
from arbor_schemas.measurements import Command, Measurement
from arbor_schemas.settings import PREPARE
from arbor_schemas.state import State
from arbor_schemas.views import summary


class Accuracy(NamedTuple):
    """The worst among a configuration's launches."""

    kl: float | None
    flipped: float | None  # share of positions with another most likely token
    task: float | None
    probes: int
    faults: list[str]  # by the Critic's own rules
    repeated: list[float]  # task scores that were too low once


def accuracy(state: State, node: int) -> Accuracy:
    settings, original = state.nodes[node].settings, evidence.calibrations(state)
    judged = [t for t in state.trials if t.settings == settings and t.verdict in ("sound", "harmful")]
    own = [t.measurement for t in judged if t.measurement and (settings or t.order.purpose == "calibrate")]
    probes = [measurement.probe for measurement in own if measurement.probe]
    return Accuracy(
        kl=max((kl for probe in probes if (kl := metrics.divergence(probe)) is not None), default=None),
        flipped=max((probe.differed / probe.compared for probe in probes if probe.compared), default=None),
        task=min(_task_scores(own), default=None),
        probes=len(probes),
        faults=sorted({f.detail for m in own for f in damage(original, state.spec.goal.accuracy, m)}),
        repeated=summary.repeated_scores(state, settings),
    )


def _task_scores(measurements: Sequence[Measurement]) -> Iterator[float]:
    return (measurement.task.score for measurement in measurements if measurement.task)


def command(state: State) -> str:
    return _script(state.spec.serve.cwd, [summary.best(state)])


def prepared(state: State) -> bool:
    return any(key.startswith(PREPARE) for key in state.nodes[summary.best_node(state)].settings)


def original(state: State) -> str:
    serve = state.spec.serve
    return _script(serve.cwd, [Command(words=serve.command, env=serve.env).at()])


def build(state: State) -> str:
    """Empty if the user's own build will do."""
    serve, settings = state.spec.serve, state.nodes[summary.best_node(state)].settings
    steps = build_commands.for_user(serve, settings, f"{state.id}.patch" if state.patches(settings) else None)
    return _script(serve.source or ".", steps) if steps else ""


def audit(state: State) -> str:
    words = ("arbor", "audit", f"{state.id}.jsonl", "--root", fingerprint(state.started.root_key))
    return _script(".", [Command(words=words)])


def _script(folder: str, commands: Sequence[Command]) -> str:
    """It is read elsewhere, so it names its folder wherever the report was made."""
    move = [] if folder == "." else [Command(words=("cd", folder))]
    return " &&\n".join(_homely(shell_line(step, ".")) for step in [*move, *commands])


def _homely(line: str) -> str:
    """With ~ for the home folder, wherever a shell reads the two alike."""
    home = re.escape(str(Path.home()))
    return re.sub(rf"""('[^']*'|"[^"]*")|(?<!\S){home}(?=/| |$)""", lambda found: found[1] or "~", line)
