"""Which campaign a command means."""

from collections.abc import Mapping

from arbor_cli.home import Home
from arbor_schemas.errors import BadInput
from arbor_schemas.state import State

NO_CAMPAIGNS = "no campaigns yet; start one with arbor demo, or arbor run -- YOUR SERVER'S COMMAND"


def existing_home() -> Home:
    """For a command that needs a campaign, and so must not create a home."""
    home = Home.locate()
    if not home.exists:
        raise BadInput(NO_CAMPAIGNS)
    return home


def select_campaign(states: Mapping[str, State], prefix: str | None) -> State:
    """The campaign whose ID starts with `prefix`, or the latest if there is no prefix."""
    if not states:
        raise BadInput(NO_CAMPAIGNS)
    if prefix is None:
        return list(states.values())[-1]
    if prefix in states:
        return states[prefix]
    matches = [campaign for campaign in states if campaign.startswith(prefix)]
    if not matches:
        raise BadInput(f"no campaign's ID starts with {prefix!r}; arbor list shows the IDs")
    if len(matches) > 1:
        raise BadInput(f"{prefix!r} could be {' or '.join(matches)}; give more of the ID")
    return states[matches[0]]
