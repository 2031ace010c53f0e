"""The search tree, a line for each node."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.text import Text

from arbor_cli.view.text import plain
from arbor_schemas.views.summary import NodeRow

_STYLES = {"baseline": "bold", "open": "cyan", "kept": "bold green", "crashed": "red", "rolled_back": "yellow"}
_WIDEST_GUIDE = 24  # a depth-first search goes deep, and would leave no room for the words


def branches(nodes: Sequence[NodeRow]) -> list[Text]:
    return [_line(guide, node) for guide, node in _walk(nodes)]


def _walk(nodes: Sequence[NodeRow]) -> Iterator[tuple[str, NodeRow]]:
    children = defaultdict[int | None, list[NodeRow]](list)
    for node in nodes:
        children[node["parent"]].append(node)
    stack = [("", "", root) for root in children[None]]
    while stack:
        guide, below, node = stack.pop()
        yield guide, node
        for index, child in enumerate(reversed(children[node["id"]])):
            stack.append((below + "├ ", below + "│ ", child) if index else (below + "└ ", below + "  ", child))


def _line(guide: str, node: NodeRow) -> Text:
    style = _STYLES.get(node["outcome"], "")
    return Text.assemble(
        (guide if len(guide) <= _WIDEST_GUIDE else "…" + guide[1 - _WIDEST_GUIDE :], "dim"),
        (f"#{node['id']} {node['outcome'].replace('_', ' ')} ", style),
        ("" if node["ratio"] is None else f"{node['ratio']:.2f}x ", "bold"),
        plain(node["title"]),
        (node["reason"] and f": {plain(node['reason'])}", "dim"),
    )
