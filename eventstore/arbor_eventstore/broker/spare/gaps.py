"""Messages that were gone before the spare could copy them. A stream's sequences have no gaps of their own."""

from collections.abc import Container, Iterator, Mapping
from itertools import pairwise

from arbor_eventstore.broker.spare.manifest import Known


def find(blocks: Mapping[str, Known], new: Container[str], promised: int) -> Iterator[str | None]:
    """The block before each gap, or None for one at the stream's start.

    It looks before each `new` block, and at the end: `promised` is the last sequence that the stream's indexes name.
    """
    chain = [(None, Known()), *((name, known) for name, known in blocks.items() if known.length)]
    for (earlier_name, earlier), (later_name, later) in pairwise(chain):
        if later_name in new and later.first > earlier.sequence + 1:
            yield earlier_name
    last_name, last = chain[-1]
    if promised > last.sequence:
        yield last_name
