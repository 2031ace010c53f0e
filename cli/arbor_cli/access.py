"""A command's way to the log."""

from contextlib import AbstractContextManager

from arbor_cli.embedded.broker import Broker
from arbor_cli.embedded.home import Home


def joined(home: Home) -> AbstractContextManager[Broker]:
    return Broker(home).joined()
