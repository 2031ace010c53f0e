"""Logs and traces, as people save them."""

import gzip
import io
from typing import TextIO


def decoded(stream: io.BufferedReader) -> TextIO:
    """Plain or gzipped, with or without a byte order mark."""
    if stream.peek(2).startswith(b"\x1f\x8b"):
        return gzip.open(stream, "rt", encoding="utf-8-sig", errors="replace")
    return io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")
