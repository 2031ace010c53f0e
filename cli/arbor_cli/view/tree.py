"""The search tree, a line for each node."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.text import Text

from arbor_cli.printable import escape_unprintable
from arbor_cli.view import wording
from arbor_schemas.views.summary import NodeRow

_STYLES = {"baseline": "bold", "open": "cyan", "kept": "bold green", "crashed": "red", "rolled_back": "yellow"}
_MAX_INDENT = 24  # a depth-first search goes deep, and rich's Tree would leave no room for the text


def tree_lines(nodes: Sequence[NodeRow]) -> list[Text]:
    return [_line(indent, node) for indent, node in _depth_first(nodes)]


def _depth_first(nodes: Sequence[NodeRow]) -> Iterator[tuple[str, NodeRow]]:
    """Each node, with the guide lines that indent it."""
    children = defaultdict[int | None, list[NodeRow]](list)
    for node in nodes:
        children[node["parent"]].append(node)
    stack = [(root, "", "") for root in children[None]]
    while stack:
        node, indent, indent_below = stack.pop()
        yield indent, node
        siblings = children[node["id"]]
        for child in reversed(siblings):
            branch, continuation = ("└ ", "  ") if child is siblings[-1] else ("├ ", "│ ")
            stack.append((child, indent_below + branch, indent_below + continuation))


def _line(indent: str, node: NodeRow) -> Text:
    if len(indent) > _MAX_INDENT:
        indent = "…" + indent[-(_MAX_INDENT - 1) :]
    line = Text()
    line.append(indent, "dim")
    line.append(f"#{node['id']} {wording.words(node['outcome'])} ", _STYLES.get(node["outcome"]))
    if node["ratio"] is not None:
        line.append(f"{wording.ratio(node['ratio'])} ", "bold")
    line.append(escape_unprintable(node["title"]))
    if node["reason"]:
        line.append(f": {escape_unprintable(node['reason'])}", "dim")
    return line
