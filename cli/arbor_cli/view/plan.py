"""What a campaign would try: before it starts, and when actions are offered to it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from arbor_cli.view import wording
from arbor_schemas.actions import Action
from arbor_schemas.events import ActionsOffered
from arbor_schemas.settings import Value, describe


def offer_lines(offer: ActionsOffered, earlier: Sequence[Action]) -> Iterator[str]:
    """Names the actions that were not on offer before, with a line for each setting."""
    known = {action.name for action in earlier}
    new = {action.name: action for action in offer.actions if action.name not in known}
    if len(new) == 1:
        yield f"The {offer.source} suggests {next(iter(new))}"
    elif new:
        values_by_key = defaultdict[str, dict[Value, None]](dict)  # each inner dict is an ordered set
        for action in new.values():
            values_by_key[action.key][action.value] = None
        yield f"The {offer.source} suggests {wording.count(len(new), 'change')}:"
        for key, values in values_by_key.items():
            yield f"  {', '.join(describe({key: value}) for value in values)}"
