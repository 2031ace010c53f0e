"""Ports for the servers that the profiler starts.

Engines derive more ports from the one that they are given. vLLM's replicas count up from it. SGLang adds 13, and 233
onwards, for data-parallel attention, and some releases add 10,000 for gRPC. A server binds them only minutes later,
so they lie below the range from which the kernel serves outgoing connections.
"""

import random
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from arbor_profiler.errors import Fault

LOOPBACK = "127.0.0.1"
_MARKER = 15  # the offset of the port that reserves a block
_OFFSETS = (*range(_MARKER), *range(233, 249), 10_000)
# No two of these share a port at any offset.
_BLOCKS = [start + step for start in range(10_240, 19_968, 512) for step in range(0, 224, 16)]
_HIGHEST = 65_535 - max(_OFFSETS)


@contextmanager
def reserve() -> Iterator[int]:
    """A port that is free, with those derived from it. No other launch on this host gets them during the block."""
    for port in random.sample(_BLOCKS, len(_BLOCKS)):
        with socket.socket() as marker:
            if _binds(marker, port + _MARKER) and all(_is_free(port + offset) for offset in _OFFSETS):
                yield port
                return
    yield free_port()  # a port rests for a minute after use, so very short launches can use up the blocks


def free_port() -> int:
    """For a command that is not expected to listen for long."""
    for port in random.sample(range(32_768, _HIGHEST + 1), 1000):
        if _is_free(port):
            return port
    raise Fault("host", "no port is free on this host; end the programs that hold them")


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        return _binds(probe, port)


def _binds(probe: socket.socket, port: int) -> bool:
    try:
        probe.bind((LOOPBACK, port))
    except OSError:
        return False
    return True
