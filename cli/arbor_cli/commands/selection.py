"""Which campaign a command means."""

from collections.abc import Mapping

from arbor_cli.commands import summaries
from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_cli.view import text
from arbor_eventstore import changes
from arbor_eventstore.ledgers import MEMBERS
from arbor_schemas.errors import BadInput

NO_CAMPAIGNS = "no campaigns yet; start one with arbor demo, or arbor run -- YOUR SERVER'S COMMAND"


class UnknownCampaign(BadInput):
    """No ID or name fits."""


def existing_home() -> Home:
    """For a command that needs a campaign, and so must not create a home."""
    home = Home.locate()
    if not home.exists:
        raise BadInput(NO_CAMPAIGNS)
    return home


async def find_campaign(connector: Connector, word: str | None) -> str:
    """The ID of the campaign that `word` means: see `meant_by`."""
    names = await _names(connector)
    campaign = meant_by(names, word)
    warn_of_namesake(names, word, campaign)
    return campaign


async def _names(connector: Connector) -> dict[str, str]:
    """From the cache and the later start events. Only if one of those is in doubt is anything more folded."""
    root_key = connector.credentials(None).identity.root_key
    async with connector.connection() as connection:
        known = await summaries.stored(connector.home, connection, root_key)
        later = await changes.fold_starts(connection, root_key, after=known.end.sequence)
    if later.all.keys() == later.states.keys() and known.seen.isdisjoint(later.all):
        return known.names | {state.id: state.spec.name for state in later.states.values()}
    async with connector.log(role=None, campaign=MEMBERS) as log:
        known, _ = await summaries.current(connector, log)
    return known.names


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
