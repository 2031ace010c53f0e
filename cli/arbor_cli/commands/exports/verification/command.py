"""The steps of `arbor verify`: audit the export, ask the user, measure, and print the verdict."""

import asyncio
import os
import sys
from pathlib import Path

from arbor_cli.commands.exports.auditing import parse_fingerprint
from arbor_cli.commands.exports.verification import recipe as recipes
from arbor_cli.commands.exports.verification.measuring import CALIBRATION_LAUNCHES, Verification
from arbor_cli.commands.exports.verification.preview import preview_lines
from arbor_cli.commands.exports.verification.recipe import Recipe
from arbor_cli.commands.exports.verification.verdict import Verdict, judge, with_recipe_as_result
from arbor_cli.home import Home
from arbor_cli.local import services
from arbor_cli.signals import cancel_on_signals
from arbor_cli.view import text
from arbor_cli.view.headline import short_outcome
from arbor_cli.view.updates import trial_lines
from arbor_common.claude.client import drop_api_keys
from arbor_eventstore.export.audit import audit
from arbor_eventstore.export.reading import read
from arbor_schemas.errors import BadInput, Interrupted
from arbor_schemas.state import State, Trial
from arbor_schemas.views.frontier import segment_rows
from arbor_schemas.views.points import is_changed, points_json

_HEADINGS = {
    "holds": "The recipe holds.",
    "no_gain": "No gain is shown here:",
    "harmful": "The recipe does harm here:",
    "crashed": "The recipe fails here:",
}


def verify(file: str, local_file: Path | None, root: str | None, pairs: int | None, yes: bool, json: bool) -> int:
    """Returns the exit code."""
    export = read(file)
    audited = audit(export, None if root is None else parse_fingerprint(root))
    recipe = recipes.from_audit(audited, file, local_file, pairs)
    launches = CALIBRATION_LAUNCHES + 2 * sum(comparison.pairs for comparison in recipe.state.comparisons)
    text.print_notice(
        f"Root key: {audited.root}", *preview_lines(recipe), f"This takes {launches} launches, each on a free port."
    )
    if not yes:
        _ask_to_confirm()
    try:
        state = asyncio.run(_measure(recipe))
    except asyncio.CancelledError:
        raise Interrupted("interrupted; the server has been stopped") from None
    verdict = judge(state)
    _print_verdict(verdict, recipe, state, json)
    return 0 if verdict.verdict == "holds" else 1


def _ask_to_confirm() -> None:
    if not sys.stdin.isatty():
        raise BadInput("nothing was run, since there is no terminal to confirm on; read the commands, then give --yes")
    print(
        "These commands come from the export, and run with your permissions. Run them? [y/N] ",
        end="",
        file=sys.stderr,
        flush=True,
    )
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise BadInput("nothing was run")


async def _measure(recipe: Recipe) -> State:
    cancel_on_signals()
    drop_api_keys()
    os.environ.update(recipe.secrets)
    if recipe.state.spec.serve.source:
        os.environ.update(services.sandbox_environment())
    home = Home.locate().create()
    with home.lock_campaign(recipe.state.id):  # so that `arbor clean` leaves its files alone
        return await Verification(recipe, home.folder("prepared"), _print_trial).run()


def _print_trial(state: State, trial: Trial) -> None:
    text.print_notice(*trial_lines(state, trial))


def _print_verdict(verdict: Verdict, recipe: Recipe, state: State, json: bool) -> None:
    if json:
        gain = verdict.gain.model_dump() if verdict.gain else None
        claimed = recipe.claimed.model_dump() if recipe.claimed else None
        figures = {"gain": gain, "claimed": claimed, "launches": len(state.trials)}
        ended = with_recipe_as_result(state)
        points = points_json(ended)
        if not is_changed(ended):  # a frontier's first command failed, so these would be the original's
            points |= {"after": None, "limits_met": None, "curve": points["curve"] | {"after": []}}
        text.print_json(verdict._asdict() | figures | points | {"commands": segment_rows(ended)})
        return
    lines = [f"{_HEADINGS[verdict.verdict]} {verdict.reason}".strip(), f"Exported: {recipe.claim}"]
    if verdict.gain and len(state.comparisons) > 1:
        lines.append(f"Here:     {short_outcome(with_recipe_as_result(state))}")
    elif verdict.gain:
        lines.append(f"Here:     {verdict.gain}")
    if verdict.kl is not None:
        lines.append(f"KL {verdict.kl:.3g}; the limit is {recipe.state.spec.goal.accuracy.max_kl:g}")
    text.print_lines(lines)
