"""Records that stay pickled until they are read, so that a long campaign's checkpoint opens quickly."""

import pickle
import zlib
from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any, ClassVar, TypeVar

_PAGE_SIZE = 32  # records that are pickled together; they share much, and are often read together

T = TypeVar("T")


class _Page:
    def __init__(self, data: bytes) -> None:
        self._data = data

    @cached_property
    def records(self) -> Any:
        return pickle.loads(zlib.decompress(self._data))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Page, (self._data,)


class Packed(tuple[Any, ...]):
    """Stands in for an immutable record. Changing one gives a real record, so a stand-in is known to be unchanged.

    It is a plain tuple of the page, the place on it and the attributes at hand, since nothing else unpickles as fast.
    """

    __slots__ = ()
    at_hand: ClassVar[tuple[str, ...]] = ()  # reading these unpacks nothing

    def __getattr__(self, name: str) -> Any:
        page, index, *_ = self
        return getattr(page.records[index], name)


# The `campaigns` view reads these attributes of every node and trial.
class PackedNode(Packed):
    __slots__ = ()
    at_hand = ("outcome",)
    outcome = property(itemgetter(2))


class PackedTrial(Packed):
    __slots__ = ()
    at_hand = ("settings",)
    settings = property(itemgetter(2))


def pack(records: Sequence[T], kind: type[Packed] = Packed) -> list[T]:
    packed: list[Any] = list(records)
    numbers = changed(records)
    for start in range(0, len(numbers), _PAGE_SIZE):
        on_page = numbers[start : start + _PAGE_SIZE]
        page = _Page(zlib.compress(pickle.dumps([records[number] for number in on_page]), level=1))
        for index, number in enumerate(on_page):
            at_hand = (getattr(records[number], name) for name in kind.at_hand)
            packed[number] = kind((page, index, *at_hand))
    return packed


def changed(records: Sequence[object]) -> list[int]:
    """The places of the records that were added or replaced since they were packed."""
    return [number for number, record in enumerate(records) if not issubclass(type(record), Packed)]
