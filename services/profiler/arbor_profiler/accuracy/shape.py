"""The work at which a server is probed."""

from collections.abc import Sequence
from dataclasses import dataclass

from arbor_schemas.datasets import Conversation


@dataclass(frozen=True)
class ProbeShape:
    concurrency: int  # requests in flight
    input_tokens: tuple[int, int] = (1, 1)  # the workload's shortest and longest prompt; unused with a dataset
    output_tokens: tuple[int, int] = (1, 1)
    context: int | None = None  # the most tokens that a request may hold, if the server tells
    dataset: Sequence[Conversation] = ()
