"""Chooses a command's way to the log: the home's own broker, or a deployment's."""

from contextlib import AbstractContextManager, nullcontext

from arbor_cli.deployment.fleet import Fleet
from arbor_cli.embedded.broker import Broker
from arbor_cli.embedded.home import Home
from arbor_cli.way import Way


def joined(home: Home) -> AbstractContextManager[Way]:
    return nullcontext(Fleet(home, file)) if (file := home.credentials) else Broker(home).joined()
