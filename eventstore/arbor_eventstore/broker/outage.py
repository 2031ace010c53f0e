"""Tells a command's user that the broker keeps it waiting, and then that it no longer does."""

import logging

logger = logging.getLogger(__name__)  # where logging is not configured, a warning goes to standard error as it is


class Outage:
    """It lasts while any kind of call is overdue: a broker with a full disk still reads, but does not store."""

    def __init__(self) -> None:
        self._overdue: set[str] = set()

    def begin(self, call: str, error: str) -> None:
        if not self._overdue:
            logger.warning("Waiting for the broker (%s). It may be stopped or cut off, or its disk full.", error)
        self._overdue.add(call)

    def end(self, call: str) -> None:
        if self._overdue == {call}:
            logger.warning("The broker answers again.")
        self._overdue.discard(call)
