"""Records that stay pickled until they are read, so that a long campaign's checkpoint opens quickly."""

import pickle
import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeVar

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


class _Packed:
    """Stands in for an immutable record. Changing one gives a real record, so a stand-in is known to be unchanged."""

    def __init__(self, page: _Page, index: int, at_hand: dict[str, Any]) -> None:
        self._page = page
        self._index = index
        self.__dict__.update(at_hand)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # pickle looks for its hooks before there is a page
            raise AttributeError(name)
        return getattr(self._page.records[self._index], name)


def pack(records: Sequence[T], at_hand: Sequence[str] = ()) -> list[T]:
    """Stand-ins for the records. Reading one of the attributes `at_hand` unpacks nothing."""
    packed: list[Any] = list(records)
    numbers = changed(records)
    for start in range(0, len(numbers), _PAGE_SIZE):
        on_page = numbers[start : start + _PAGE_SIZE]
        page = _Page(zlib.compress(pickle.dumps([records[number] for number in on_page]), level=1))
        for index, number in enumerate(on_page):
            packed[number] = _Packed(page, index, {name: getattr(records[number], name) for name in at_hand})
    return packed


def changed(records: Sequence[object]) -> list[int]:
    """The places of the records that were added or replaced since they were packed."""
    return [number for number, record in enumerate(records) if type(record) is not _Packed]
