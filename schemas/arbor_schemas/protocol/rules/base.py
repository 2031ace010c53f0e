"""What the rules share: `Void`, and the checks that raise it."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from typing import TypeVar

from arbor_schemas.members import Role
from arbor_schemas.state import State

T = TypeVar("T")


class Void(Exception):
    """The event breaks the protocol; the message says how."""


@dataclass(frozen=True)
class Sender:
    """Who wrote an event, and the event's position in the log."""

    name: str
    role: Role
    process: str
    position: int


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Void(reason)


def find(items: Sequence[T], number: int, what: str) -> T:
    require(number < len(items), f"no such {what}")
    return items[number]


def require_next(items: Sized, number: int, what: str) -> None:
    """A new node, trial or the like must take the next free number."""
    require(number == len(items), f"{what} {number} is out of turn")


def require_claim(state: State, work: str, sender: Sender) -> None:
    claim = state.claims.get(work)
    require(claim and (claim.author, claim.process) == (sender.name, sender.process), "stale claim")
