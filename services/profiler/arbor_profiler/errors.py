"""What ends a survey or a trial early."""

from typing import Literal


class Fault(Exception):
    """An expected failure, with a message for the user. The trial adds the stage and the server's log."""

    def __init__(
        self, kind: Literal["exit", "timeout", "error", "budget", "host"], message: str, exit_code: int | None = None
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.exit_code = exit_code
