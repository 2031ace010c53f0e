"""Lays out the search tree with one node to a row, as git draws branches.

A child stays in its parent's lane if it leads to the baseline, or else if its subtree is larger than its siblings'
together (a heavy-path decomposition). So a chain of any depth is a straight line, and n nodes need about log2(n) lanes.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

from arbor_schemas.state import ROOT, State


class Position(NamedTuple):
    row: int
    lane: int
    on_trunk: bool  # on the path from the root to the baseline


def node_positions(state: State) -> dict[int, Position]:
    """By node, from the top row down."""
    children = defaultdict[int, list[int]](list)
    subtree_sizes = Counter[int]()
    for node in reversed(state.nodes):  # children first, since a child has a higher number than its parent
        subtree_sizes[node.id] += 1
        if node.parent is not None:
            children[node.parent].append(node.id)
            subtree_sizes[node.parent] += subtree_sizes[node.id]
    trunk = {ROOT, *(node.id for node in state.path(state.baseline))}

    positions: dict[int, Position] = {}
    stack = [(ROOT, 0)]
    while stack:
        node_id, lane = stack.pop()
        positions[node_id] = Position(len(positions), lane, node_id in trunk)
        main_child = _main_child(children[node_id], trunk, subtree_sizes)
        if main_child is not None:
            stack.append((main_child, lane))  # pushed first, so that it is drawn below its siblings
        stack += [(child, lane + 1) for child in children[node_id] if child != main_child]
    return positions


def _main_child(children: list[int], trunk: set[int], subtree_sizes: Counter[int]) -> int | None:
    """The child that stays in its parent's lane."""
    for child in children:
        if child in trunk:
            return child
    half = sum(subtree_sizes[child] for child in children) / 2
    return next((child for child in children if subtree_sizes[child] > half), None)
