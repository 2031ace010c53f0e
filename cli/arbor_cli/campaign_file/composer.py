"""Stops the parser at a file with more values than a campaign can hold, since parsing them all takes long."""

from typing import Any

from ruamel.yaml.composer import Composer
from ruamel.yaml.nodes import ScalarNode, SequenceNode

from arbor_cli.campaign_file.problems import FieldPath, Problem

_MAX_NODES = 25_000  # each takes at least 4 bytes of the 100 kB in which a campaign's settings are stored


class BoundedComposer(Composer):
    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self._nodes = 0
        self._path: FieldPath = ()

    def compose_node(self, parent: Any, index: Any) -> Any:
        """`index` is a position in a list, a value's key, or None for a key itself and for the root."""
        self._nodes += 1
        if self._nodes > _MAX_NODES:
            message = f"has too many values; a campaign file holds at most {_MAX_NODES:,} in all, so list fewer"
            raise Problem(self._path, message, parent.start_mark.line + 1)
        outer = self._path
        if isinstance(parent, SequenceNode):
            self._path = (*outer, index)
        elif isinstance(index, ScalarNode):
            self._path = (*outer, index.value)
        node = super().compose_node(parent, index)
        self._path = outer
        return node
