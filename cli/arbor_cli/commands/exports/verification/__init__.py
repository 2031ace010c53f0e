"""`arbor verify`: an exported recipe, measured again on this host."""

import asyncio
import os
import sys
from pathlib import Path

from arbor_cli.commands.exports.auditing import expected
from arbor_cli.commands.exports.verification import recipe as recipes
from arbor_cli.commands.exports.verification.measuring import Verification
from arbor_cli.commands.exports.verification.recipe import Recipe
from arbor_cli.commands.exports.verification.verdict import Verdict, judge
from arbor_cli.home import Home
from arbor_cli.local import services
from arbor_cli.signals import cancel_on_signals
from arbor_cli.view import text
from arbor_cli.view.updates import trial_lines
from arbor_common.claude.client import drop_keys
from arbor_eventstore.export.audit import audit
from arbor_eventstore.export.reading import read
from arbor_schemas.errors import BadInput, Interrupted
from arbor_schemas.state import State

_HEADINGS = {
    "holds": "The recipe holds.",
    "no_gain": "No gain is shown here:",
    "harmful": "The recipe does harm here:",
    "crashed": "The recipe fails here:",
}


def verify(file: str, own: Path | None, root: str | None, pairs: int | None, yes: bool, json: bool) -> int:
    """Returns the exit code."""
    found = audit(read(file), None if root is None else expected(root))
    recipe = recipes.of(found, file, own, pairs)
    launches = 2 + 2 * recipe.state.comparisons[0].pairs
    text.print_notice(
        f"Root key: {found.root}", *recipes.commands(recipe), f"That is {launches} launches, at free ports."
    )
    if not yes:
        _ask()
    try:
        state = asyncio.run(_measure(recipe))
    except asyncio.CancelledError:
        raise Interrupted("interrupted; the server has been stopped") from None
    verdict = judge(state)
    _tell(verdict, recipe, len(state.trials), json)
    return 0 if verdict.verdict == "holds" else 1


def _ask() -> None:
    if not sys.stdin.isatty():
        raise BadInput("nothing was run, since there is no terminal to ask at; read the commands, then give --yes")
    print("These come from the export, and run as you. Run them? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise BadInput("nothing was run")


async def _measure(recipe: Recipe) -> State:
    cancel_on_signals()
    drop_keys()
    os.environ.update(recipe.secrets)
    if recipe.state.spec.serve.source:
        os.environ.update(services.sandbox())
    folder = Home.locate().create().folder("prepared")
    return await Verification(recipe, folder, lambda state, trial: text.print_notice(*trial_lines(state, trial))).run()


def _tell(verdict: Verdict, recipe: Recipe, launches: int, json: bool) -> None:
    if json:
        gains = {"gain": verdict.gain and verdict.gain.model_dump(), "claimed": recipe.claimed.model_dump()}
        return text.print_json(verdict._asdict() | gains | {"launches": launches})
    lines = [f"{_HEADINGS[verdict.verdict]} {verdict.reason}".strip(), f"Exported: {recipe.claimed}"]
    lines += [f"Here:     {verdict.gain}"] if verdict.gain else []
    limit = recipe.state.spec.goal.accuracy.max_kl
    return text.print_lines(lines + ([] if verdict.kl is None else [f"KL {verdict.kl:.3g}; the limit is {limit:g}"]))
