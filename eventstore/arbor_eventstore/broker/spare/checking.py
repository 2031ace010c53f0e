"""A command's own check of the blocks it reads. The broker skips a bad record in silence, and rot changes no stamp."""

import os
from collections.abc import Iterable
from contextlib import suppress

from arbor_eventstore.broker.spare import manifest
from arbor_eventstore.broker.spare.places import Places, read
from arbor_eventstore.broker.streams import ARTIFACTS, LOG

_WILDCARDS = "*", ">"


class Checker:
    """Each block is read once. The daemon mends one that is found damaged."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._manifest = next(filter(None, map(manifest.read, places.manifests)), manifest.Manifest())
        self._log_blocks = self._manifest.blocks(LOG)
        self._unread = set(self._manifest.files)

    def log_is_whole(self, campaign: str, start: float) -> bool:
        """The campaign's newest block, and its others from the sequence `start` on. A wildcard means any campaign."""
        its = [name for name, known in self._log_blocks.items() if campaign in (*_WILDCARDS, *known.campaigns)]
        return self._are_whole(name for name in its if self._log_blocks[name].sequence >= start or name == its[-1])

    def artifacts_are_whole(self) -> bool:
        return self._are_whole(self._manifest.blocks(ARTIFACTS))

    def _are_whole(self, names: Iterable[str]) -> bool:
        unread = self._unread.intersection(names)
        self._unread -= unread
        damaged = [name for name in unread if not self._manifest.files[name].matches(read(self._places.store / name))]
        for name in damaged:
            with suppress(FileNotFoundError):
                os.utime(self._places.store / name)  # the daemon reads a file whose stamp has changed
        return not damaged
