"""Why a launch failed."""

from typing import Literal

from arbor_schemas.model import Model

Cause = Literal[
    "out_of_memory", "invalid_config", "unsupported_hardware", "dependency", "build_error",
    "kernel_fault", "communication", "hang", "environment", "unknown",
]  # fmt: skip
Blame = Literal["direction", "implementation", "host", "unknown"]

_BLAME: dict[Cause, Blame] = {
    "out_of_memory": "direction",
    "invalid_config": "direction",
    "unsupported_hardware": "direction",
    "dependency": "implementation",
    "build_error": "implementation",
    "kernel_fault": "implementation",
    "environment": "host",
}


class Diagnosis(Model):
    """The root cause of a failure, and the log lines that show it."""

    cause: Cause
    evidence: tuple[str, ...] = ()  # log lines, the most informative first

    @property
    def blame(self) -> Blame:
        """`direction` means that the idea fails however it is built; the other values say nothing against the idea."""
        return _BLAME.get(self.cause, "unknown")


class Opinion(Diagnosis):
    """A language model's diagnosis of a failure that the rules could not explain. No verdict depends on it."""

    reason: str
    trials: tuple[int, ...]
