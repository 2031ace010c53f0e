"""Tells the user when the home's disk is full. The broker then still answers, and only the services see it fail."""

import shutil
from pathlib import Path

from arbor_cli.view import text

_MIN_FREE_BYTES = 1 << 20


class FullDiskNotice:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._was_full = False

    def update(self) -> None:
        """Prints only when the disk has filled up, or has room again."""
        disk = shutil.disk_usage(self._folder)
        is_full = disk.free < _MIN_FREE_BYTES < disk.total  # some file systems report no size at all
        if is_full and not self._was_full:
            text.print_notice(
                f"Warning: the disk of {self._folder} is full. No campaign can go on until there is room."
            )
        if self._was_full and not is_full:
            text.print_notice("The disk has room again.")
        self._was_full = is_full
