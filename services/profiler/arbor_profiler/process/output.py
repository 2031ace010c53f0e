"""What a trial's commands print: bounded, and never shown with a secret in it."""

import re
from collections import deque

from arbor_profiler.process.secrets import Secrets

_HALF = 50_000_000  # bytes kept from each end
_ALARM = re.compile(r"error|fail|fatal|abort|assert|exception|out of memory|invalid|unknown|cannot|unable|^\S+ e ")
_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Output:
    def __init__(self, secrets: Secrets, half: int = _HALF) -> None:
        self._secrets = secrets
        self._half = half
        self._head, self._tail = bytearray(), bytearray()
        self._cut = False

    def write(self, data: bytes) -> None:
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if len(self._tail) > self._half:
            del self._tail[: -self._half]
            self._cut = True

    def clear(self) -> None:
        self._head.clear()
        self._tail.clear()
        self._cut = False

    def text(self) -> str:
        head, tail = self._head, self._tail
        if self._cut:  # at the ends of lines, or half a secret would escape
            head, tail = head.rpartition(b"\n")[0] + b"\n[left out]\n", tail.partition(b"\n")[2]
        return self._secrets.redact((head + tail).decode(errors="replace"))


def decisive(log: str) -> tuple[str, ...]:
    """The first and last lines that look like errors, and the end: a cause often precedes a generic last line."""
    lines = [line for line in log.splitlines() if line.strip()]
    first: list[int] = []
    last = deque[int](maxlen=10)
    for number, line in enumerate(lines):
        if _ALARM.search(line[:1000].lower()):
            (first if len(first) < 8 else last).append(number)
    chosen = sorted({*first, *last, *range(len(lines))[-8:]})
    return tuple(dict.fromkeys(_CONTROL.sub("", lines[number][:400]).rstrip() for number in chosen))
