"""Messages that were gone before the spare could copy them. A stream's sequences have no gaps of their own."""

from collections.abc import Container, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from arbor_eventstore.broker.spare.manifest import Known


class Gap(NamedTuple):
    after: str | None  # the block before it; None at the stream's start
    campaigns: list[str]  # of the blocks on either side


def find(blocks: Mapping[str, Known], new: Container[str], promised: int) -> Iterator[Gap]:
    """Before each `new` block of a stream, and at its end. `promised` is the last sequence that its indexes name."""
    chain = [(None, Known()), *((name, known) for name, known in blocks.items() if known.length)]
    for (earlier_name, earlier), (later_name, later) in pairwise(chain):
        if later_name in new and later.first > earlier.sequence + 1:
            yield Gap(earlier_name, sorted({*earlier.campaigns, *later.campaigns}))
    last_name, last = chain[-1]
    if promised > last.sequence:
        yield Gap(last_name, last.campaigns)
