"""Whether a campaign can take a steering. One that could not be honoured whole is refused whole."""

from collections.abc import Iterator

from arbor_schemas.analysis import tries
from arbor_schemas.errors import BadInput
from arbor_schemas.events import CampaignSteered
from arbor_schemas.protocol.rules import steering
from arbor_schemas.protocol.rules.base import Sender
from arbor_schemas.settings import describe
from arbor_schemas.state import State


def refuse_if_unfit(state: State, event: CampaignSteered) -> None:
    if state.stop and not state.result and (event.tries or event.seconds or event.launches):
        raise BadInput(
            f"campaign {state.id} is stopping, and searches no more; "
            f"once it has ended, go on with: arbor resume {state.id} --budget 1h"
        )
    if problems := [*_ban_problems(state, event), *_try_problems(_as_amended(state, event), event)]:
        raise BadInput("\n".join([*problems, "The campaign is unchanged."]))


def _as_amended(state: State, event: CampaignSteered) -> State:
    """A constraint that a new accuracy limit may lift is left to the Critic."""
    amended = steering.steer(state, event, Sender("", "operator", "", 0))
    return amended if event.max_kl is None else amended.replace(motions=amended.motions[:0])


def _ban_problems(state: State, event: CampaignSteered) -> Iterator[str]:
    if state.survey is None:
        return
    for ban in event.bans:
        name, has_value, value = ban.partition("=")
        if complaint := tries.unknown_flag(state, name) or (value and tries.unknown_choice(state.survey, name, value)):
            yield f"cannot ban {ban}: {complaint}"
        elif not name.startswith("-") and state.survey.flag(f"--{name}"):
            yield f"cannot ban {ban}: that would be a variable; did you mean --{ban}?"
        elif has_value and any(state.is_named_in([ban], *setting) for setting in state.survey.settings.items()):
            yield f"cannot ban {ban}: your own command runs with it. Change the command, and start a new campaign"


def _try_problems(state: State, event: CampaignSteered) -> Iterator[str]:
    for written in event.tries:
        if obstacle := tries.obstacle(state, tries.canonical_settings(state, written)):
            yield f"cannot try {describe(written)}: {obstacle}"
