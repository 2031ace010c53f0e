"""More budget for a campaign. A finished one goes on with it."""

import math

from arbor_cli.view import text, wording
from arbor_schemas.errors import BadInput
from arbor_schemas.events import CampaignSteered
from arbor_schemas.spec import YEAR
from arbor_schemas.state import State
from arbor_schemas.units import parse_duration

_MAX_LAUNCHES = 10**6


def more_budget(budget: str | None, launches: int | None) -> CampaignSteered | None:
    """From the options of `arbor resume`. None if neither was given."""
    if budget is None and launches is None:
        return None
    if launches is not None and not 0 < launches <= _MAX_LAUNCHES:
        raise BadInput(f"--launches: must be from 1 to {_MAX_LAUNCHES:,}")
    return CampaignSteered(seconds=0 if budget is None else _seconds(budget), launches=launches or 0)


def _seconds(budget: str) -> float:
    try:
        seconds = parse_duration(budget)
    except ValueError as error:
        raise BadInput(f"--budget: {error}") from None
    if not 0 < seconds <= YEAR:
        raise BadInput("--budget: must be more than 0s, and at most a year")
    return seconds


def going_on(state: State, steering: CampaignSteered, revoked: tuple[str, ...]) -> CampaignSteered:
    """The event to append: the steering as it is, or for a finished campaign, one that reopens it."""
    if state.started.mode != "tune":
        raise BadInput(f"campaign {state.id} only measures; for more, run arbor {state.started.mode} again")
    if state.spec.budget.time + steering.seconds > YEAR:
        raise BadInput("--budget: the campaign's time would come to over a year")
    if state.result is None:
        return steering
    if state.result.stop_reason == "failed":
        raise BadInput(
            f"campaign {state.id} failed, so it has nothing to go on from; "
            f"mend what arbor status {state.id} shows, and start anew with arbor run"
        )
    if not steering.seconds and not steering.launches:
        raise BadInput(
            f"campaign {state.id} has finished; add --budget 1h to reopen it with this change, "
            f"or go on unchanged with: arbor resume {state.id} --budget 1h"
        )
    if not steering.seconds and state.result.stop_reason == "time":
        raise BadInput(f"campaign {state.id} ran out of time, so launches alone would not help; add --budget 1h")
    launches = steering.launches or _missing_launches(state, steering.seconds)
    return steering.model_copy(update={"reopen": True, "revoked": revoked, "launches": launches})


def _missing_launches(state: State, seconds: float) -> int:
    """Time is of no use without launches: as many as fit at the pace so far, up to the campaign file's number."""
    fitting = math.ceil(seconds * state.launches / max(state.elapsed, 1))
    left = state.spec.budget.launches - state.launches
    return max(0, min(fitting, state.started.spec.budget.launches) - left)


def announce(state: State, steering: CampaignSteered) -> None:
    """`state` is from after the steering."""
    budget = state.spec.budget
    left = f"{wording.duration(budget.time - state.elapsed)} and {wording.launches(budget.launches - state.launches)}"
    start = "goes on from its answer" if steering.reopen else "goes on"
    text.print_notice(f"Campaign {state.id} {start}, with {steering}. It has {left} left.")
    if state.stop:
        text.print_notice(
            "It was asked to stop, and does that first. To search on, resume it with --budget after that."
        )
