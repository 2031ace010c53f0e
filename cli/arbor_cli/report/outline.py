"""The search tree with one node to a row, as git draws branches.

A child stays in its parent's lane if it leads to the baseline, or else if it outweighs all its siblings. So a chain of
any depth is a straight line, and n nodes need about log2(n) lanes at most.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

from arbor_schemas.state import ROOT, Outcome, State


class Mark(NamedTuple):
    """Shape and colour each tell the outcomes apart."""

    symbol: str  # as plotly names it; page.css draws the same shapes
    colour: str
    meaning: str


MARKS: dict[Outcome, Mark] = {
    "baseline": Mark("square", "#475467", "the command as it was given"),
    "kept": Mark("circle", "#087a55", "confirmed on fresh launches and approved, or on the way to one that was"),
    "open": Mark("diamond-open", "#1b64c8", "tried or being tried, but not confirmed"),
    "reverted": Mark("circle-open", "#7a8494", "not the best, or did harm"),
    "crashed": Mark("x", "#c4320a", "the server failed"),
    "rolled_back": Mark("triangle-down", "#a15c07", "kept, then withdrawn"),
}


class Place(NamedTuple):
    row: int
    lane: int
    trunk: bool  # on the way to the baseline


def places(state: State) -> dict[int, Place]:
    """By node, from the top row down."""
    children, sizes = defaultdict[int, list[int]](list), Counter[int]()
    for node in reversed(state.nodes):  # a child comes after its parent
        sizes[node.id] += 1
        if node.parent is not None:
            children[node.parent].append(node.id)
            sizes[node.parent] += sizes[node.id]
    trunk = {ROOT, *(node.id for node in state.path(state.baseline))}
    placed, waiting = dict[int, Place](), [(ROOT, 0)]
    while waiting:
        number, lane = waiting.pop()
        placed[number] = Place(len(placed), lane, number in trunk)
        heir = _heir(children[number], trunk, sizes)
        waiting += [(child, lane) for child in heir] + [(c, lane + 1) for c in children[number] if c not in heir]
    return placed


def _heir(children: list[int], trunk: set[int], sizes: Counter[int]) -> list[int]:
    """One child, or none."""
    half = sum(sizes[child] for child in children) / 2
    return [child for child in children if child in trunk] or [child for child in children if sizes[child] > half]
