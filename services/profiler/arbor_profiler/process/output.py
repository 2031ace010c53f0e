"""What a trial's commands print, limited in size and with secrets redacted."""

import re
from collections import deque
from itertools import islice

from arbor_profiler.process.secrets import Secrets

_BYTES_PER_END = 50_000_000
_FIRST_ERRORS = 8  # lines in an excerpt
_LAST_ERRORS = 10
_LAST_LINES = 8
_ERROR_LINE = re.compile(r"error|fail|fatal|abort|assert|exception|out of memory|invalid|unknown|cannot|unable|^\S+ e ")
_CONTROL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Output:
    """Keeps the start and the end of the output, and drops the middle."""

    def __init__(self, secrets: Secrets, bytes_per_end: int = _BYTES_PER_END) -> None:
        self._secrets = secrets
        self._bytes_per_end = bytes_per_end
        self._head = bytearray()
        self._tail = bytearray()
        self._truncated = False

    def write(self, data: bytes) -> None:
        space = self._bytes_per_end - len(self._head)
        self._head += data[:space]
        self._tail += data[space:]
        if len(self._tail) > self._bytes_per_end:
            del self._tail[: -self._bytes_per_end]
            self._truncated = True

    def clear(self) -> None:
        self._head.clear()
        self._tail.clear()
        self._truncated = False

    def text(self, keep_words: bool = False) -> str:
        """See `Secrets.redact` for `keep_words`."""
        head = self._head
        tail = self._tail
        if self._truncated:  # drop partial lines, since half a secret would not be redacted
            head = head.rpartition(b"\n")[0] + b"\n[left out]\n"
            tail = tail.partition(b"\n")[2]
        return self._secrets.redact((head + tail).decode(errors="replace"), keep_words)


def error_excerpt(log: str) -> tuple[str, ...]:
    """The first and last lines that look like errors, and the end: a cause often precedes a generic last line."""
    lines = [line for line in log.splitlines() if line.strip()]
    errors = (number for number, line in enumerate(lines) if _ERROR_LINE.search(line[:1000].lower()))
    first_errors = list(islice(errors, _FIRST_ERRORS))
    last_errors = deque(errors, maxlen=_LAST_ERRORS)
    last_lines = range(len(lines))[-_LAST_LINES:]
    chosen = sorted({*first_errors, *last_errors, *last_lines})
    cleaned = [_CONTROL_CODES.sub("", lines[number][:400]).rstrip() for number in chosen]
    return tuple(dict.fromkeys(cleaned))
