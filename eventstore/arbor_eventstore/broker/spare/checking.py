"""A command's own check of one campaign. The broker skips a bad record in silence, and rot changes no file's stamp."""

import os
from contextlib import suppress

from arbor_eventstore.broker.spare import manifest
from arbor_eventstore.broker.spare.places import Places, read


class Checker:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._unread = next(filter(None, map(manifest.read, places.manifests)), manifest.Manifest()).files

    def is_damaged(self, campaign: str) -> bool:
        """If so, the daemon will mend it. Each block is read once."""
        for name in [name for name, known in self._unread.items() if campaign in known.campaigns]:
            block = self._places.store / name
            if not self._unread.pop(name).matches(read(block)):
                with suppress(FileNotFoundError):
                    os.utime(block)  # the daemon reads a file whose stamp has changed
                return True
        return False
