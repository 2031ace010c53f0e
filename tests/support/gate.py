"""Holds each launch of the simulated server until a test releases it, so that no test races with a campaign."""

import sys
from contextlib import suppress
from pathlib import Path

import psutil

_SCRIPT = str(Path(__file__).with_name("gated_server.py"))


class Gate:
    def __init__(self, folder):
        self._folder = folder
        (folder / "launched").mkdir(parents=True)
        (folder / "held").mkdir()

    def command(self, *flags):
        """The `serve.command` of a server behind this gate. `-S` makes Python start sooner."""
        return [sys.executable, "-S", _SCRIPT, str(self._folder), "--port", "{port}", *flags]

    def launches(self):
        return len(list((self._folder / "launched").iterdir()))

    def servers(self):
        """The launches that are still running."""
        return self._running("launched")

    def held_servers(self):
        return self._running("held")

    def overlapped(self):
        """Whether any launch found another server on its device."""
        return (self._folder / "overlapped").exists()

    def release(self):
        """Lets the held launches run. Later ones are held again."""
        for ticket in (self._folder / "held").iterdir():
            ticket.unlink()

    def open(self):
        """Lets every launch run from here on."""
        (self._folder / "open").touch()

    def _running(self, subfolder):
        servers = []
        for file in (self._folder / subfolder).iterdir():
            with suppress(psutil.Error):
                process = psutil.Process(int(file.name))
                if _SCRIPT in process.cmdline():
                    servers.append(process)
        return servers
