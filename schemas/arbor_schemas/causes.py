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
    cause: Cause
    evidence: tuple[str, ...] = ()  # the decisive lines, the most telling first

    @property
    def blame(self) -> Blame:
        """A bad direction fails however it is built; a faulty implementation says nothing against the idea."""
        return _BLAME.get(self.cause, "unknown")


class Opinion(Diagnosis):
    """A model's, where the rules had none. No verdict rests on it."""

    reason: str
    trials: tuple[int, ...]
