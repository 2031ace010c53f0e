"""Opens logs and traces as text."""

import gzip
import io
from typing import TextIO

_GZIP_MAGIC = b"\x1f\x8b"


def open_text(stream: io.BufferedReader) -> TextIO:
    """UTF-8, with or without a byte-order mark, after unpacking gzip. Invalid bytes are replaced."""
    is_gzipped = stream.peek(2).startswith(_GZIP_MAGIC)
    content = gzip.GzipFile(fileobj=stream) if is_gzipped else stream
    return io.TextIOWrapper(content, encoding="utf-8-sig", errors="replace")
