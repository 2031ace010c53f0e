"""The patch that a campaign's result needs: the diffs of its best node, joined in the order that `git apply` needs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from arbor_cli.home import Home
from arbor_eventstore.log import Log
from arbor_schemas.state import State
from arbor_schemas.views.summary import best_node


async def fetch(log: Log, state: State) -> bytes:
    """Empty if the result has no patch."""
    return await joined(log, diff_digests(state))


async def joined(log: Log, digests: Sequence[str]) -> bytes:
    return b"".join([await log.artifacts.get(digest) for digest in digests])


def from_artifacts(artifacts: Mapping[str, bytes], state: State) -> bytes | None:
    """None if a diff is missing from `artifacts`."""
    digests = diff_digests(state)
    if any(digest not in artifacts for digest in digests):
        return None
    return b"".join(artifacts[digest] for digest in digests)


def as_text(patch: bytes) -> str | None:
    """For JSON. Bytes that are not UTF-8 are preserved as surrogate escapes."""
    return patch.decode(errors="surrogateescape") if patch else None


def save(home: Home, state: State, patch: bytes) -> Path | None:
    if not patch:
        return None
    file = home.folder("patches") / f"{state.id}.patch"
    file.write_bytes(patch)
    return file


def diff_digests(state: State) -> Sequence[str]:
    return state.patches(state.nodes[best_node(state)].settings)
