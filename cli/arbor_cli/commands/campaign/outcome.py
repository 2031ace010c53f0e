"""What a command prints once it has stopped following its campaign, and the error that sets its exit code."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from arbor_cli import patches
from arbor_cli.campaign_file import NOTES_KEY
from arbor_cli.commands import gating
from arbor_cli.home import Home
from arbor_cli.view import result, steps, text
from arbor_schemas.errors import Failed, Interrupted
from arbor_schemas.state import State
from arbor_schemas.views.campaign_json import campaign_json
from arbor_schemas.views.summary import status


class Wanted(NamedTuple):
    json: bool
    required: gating.Required = ()
    notes: Sequence[str] = ()  # on the command as it was pasted


class Outcome(NamedTuple):
    state: State
    patch: bytes
    now: float | None = None  # if the campaign carries on without this command
    error: Failed | Interrupted | None = None  # that ended the command early
    ignored_edits: Sequence[str] = ()


def conclude(home: Home, outcome: Outcome, wanted: Wanted) -> None:
    state = outcome.state
    if outcome.error:
        if wanted.json:
            _print_if_read(_as_json(outcome, wanted))
        raise outcome.error
    if wanted.json:
        text.print_json(_as_json(outcome, wanted))
    failure = _failure_lines(state)
    if not wanted.json and not failure:
        text.print_lines(result.result_lines(state, patches.save(home, state, outcome.patch)))
    gating.enforce(state, wanted.required, failure)


def _failure_lines(state: State) -> list[str]:
    if state.paused and not state.result:
        return [f"campaign {state.id} is paused. {state.paused.reason}", *steps.step_lines(state)]
    return result.failure_lines(state) if status(state, running=False) == "failed" else []


def _as_json(outcome: Outcome, wanted: Wanted) -> dict[str, Any]:
    notes = {NOTES_KEY: wanted.notes} if wanted.notes else {}
    edits = {"ignored_edits": outcome.ignored_edits} if outcome.ignored_edits else {}
    fields = campaign_json(outcome.state, outcome.now, patches.as_text(outcome.patch))
    return fields | gating.as_json(outcome.state, wanted.required) | notes | edits


def _print_if_read(value: object) -> None:
    """Ctrl-C also ends the reader of a pipe, and that must not change the exit code."""
    try:
        text.print_json(value)
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            sys.stdout.close()  # or Python would try again as it exits
