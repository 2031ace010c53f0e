"""The patch that a result needs."""

from pathlib import Path

from arbor_cli.home import Home
from arbor_eventstore.log import Log
from arbor_schemas.state import State
from arbor_schemas.views.summary import best_node


async def fetch(log: Log, state: State) -> str | None:
    """Each diff follows the one that it was made on, and `git apply` takes them so."""
    diffs = [await log.artifacts.get(digest) for digest in state.patches(state.nodes[best_node(state)].settings)]
    return b"".join(diffs).decode(errors="surrogateescape") or None


def save(home: Home, state: State, patch: str | None) -> Path | None:
    if patch is None:
        return None
    (file := home.folder("patches") / f"{state.id}.patch").write_bytes(patch.encode(errors="surrogateescape"))
    return file
