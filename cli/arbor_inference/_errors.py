"""A command's exit codes, as exceptions."""

from arbor_inference._results import Result


class Error(Exception):
    """`result` is the campaign as it stood, where the command got that far."""

    def __init__(self, message: str, result: Result | None = None) -> None:
        super().__init__(message)
        self.result = result


class Failed(Error):
    """The campaign failed or was paused, or a service or the broker could not run."""


class BadInput(Error):
    """Nothing was launched or changed. The message names the remedy."""


class NotShown(Error):
    """The result does not show something that was required. A failed or paused campaign shows nothing."""


class Interrupted(Error):
    """Nothing is lost: `resume` continues the campaign."""
