"""Entries that `arbor import` stored again. The running hash covers an entry's time, so each keeps its first one."""

import base64
import re
from datetime import UTC, datetime
from typing import Any

_HEADER = "Arbor-First-Stored"
_FIRST_STORED = re.compile(rb"\r\n%b: *(\d{1,10}\.\d{6})\r\n" % _HEADER.encode())


def header(time: float) -> dict[str, str]:
    return {_HEADER: f"{time:.6f}"}


def with_first_time(message: dict[str, Any]) -> dict[str, Any]:
    """Only for a home's own broker: in a deployment, no member may choose the time of its events."""
    found = _FIRST_STORED.search(base64.b64decode(message.get("hdrs") or ""))
    return message | {"time": datetime.fromtimestamp(float(found[1]), UTC).isoformat()} if found else message
