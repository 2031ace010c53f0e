"""Which campaign a command means."""

from collections.abc import Mapping

from arbor_cli.home import Home
from arbor_cli.view import text
from arbor_schemas.errors import BadInput
from arbor_schemas.state import State

NO_CAMPAIGNS = "no campaigns yet; start one with arbor demo, or arbor run -- YOUR SERVER'S COMMAND"


class UnknownCampaign(BadInput):
    """No ID or name fits."""


def existing_home() -> Home:
    """For a command that needs a campaign, and so must not create a home."""
    home = Home.locate()
    if not home.exists:
        raise BadInput(NO_CAMPAIGNS)
    return home


def select_campaign(states: Mapping[str, State], word: str | None) -> State:
    """The campaign that `word` means: see `meant_by`."""
    names = {campaign: state.spec.name for campaign, state in states.items()}
    campaign = meant_by(names, word)
    warn_of_namesake(names, word, campaign)
    return states[campaign]


def meant_by(names: Mapping[str, str], word: str | None) -> str:
    """`names` has each campaign's name by its ID, oldest first.

    An ID, or the start of only one, comes before a name, so that a new campaign's name never redirects a script.
    """
    if not names:
        raise BadInput(NO_CAMPAIGNS)
    if word is None:
        return list(names)[-1]
    if word in names:
        return word
    by_prefix = [campaign for campaign in names if campaign.startswith(word)]
    if len(by_prefix) == 1:
        return by_prefix[0]
    if named := _latest_named(names, word):
        return named
    if by_prefix:
        raise BadInput(f"{word!r} could be {' or '.join(by_prefix)}; give more of the ID")
    raise UnknownCampaign(f"no campaign's ID starts with {word!r}, and none has that name; arbor list shows both")


def warn_of_namesake(names: Mapping[str, str], word: str | None, chosen: str) -> None:
    """A name such as `8b` can also be the start of an ID."""
    named = _latest_named(names, word)
    if named and named != chosen:
        text.print_notice(f"{word!r} is taken for the ID {chosen}. For the campaign of that name, give {named}.")


def _latest_named(names: Mapping[str, str], word: str | None) -> str | None:
    return next((campaign for campaign in reversed(list(names)) if names[campaign] == word), None)
