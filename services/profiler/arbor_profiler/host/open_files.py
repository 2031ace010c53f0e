"""The limit on open files. Each stream takes one in the load generator and one in the server."""

import resource
from contextlib import suppress

_WANTED = 65_536  # far more would slow programs that close every possible descriptor


def raise_limit() -> None:
    """Raises the soft limit, which the processes that this one starts inherit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED if hard == resource.RLIM_INFINITY else min(hard, _WANTED)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(OSError, ValueError):  # macOS has a lower limit than it reports
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
