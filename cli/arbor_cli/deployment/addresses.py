"""Where a deployment's brokers listen."""

import ipaddress
import re
from collections.abc import Sequence
from typing import NamedTuple

from arbor_eventstore.broker.credentials import PROFILER_NAME
from arbor_schemas.errors import BadInput

PORT = 4222
ROUTES = 2000  # brokers reach each other this far above their clients' port
_ADDRESS = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9][a-z0-9_.-]{0,252}))(?::([0-9]{1,5}))?")


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def route(self) -> "Address":
        return Address(self.host, self.port + ROUTES)

    @property
    def loopback(self) -> bool:
        return ip.is_loopback if (ip := _ip(self.host)) else self.host == "localhost"

    @property
    def listen(self) -> "Address":
        """Behind NAT or in a container, a host's public address is not one of its own."""
        return self if self.loopback else Address("0.0.0.0", self.port)


def parse(servers: Sequence[str]) -> list[Address]:
    addresses = [_address(server) for server in servers or ["127.0.0.1"]]
    if len(addresses) == 2:
        raise BadInput("--server: two brokers stop when either does; give one, or three or more")
    if len({*addresses, *(address.route for address in addresses)}) < 2 * len(addresses):
        raise BadInput(f"--server: each broker needs a port of its own, and the one {ROUTES} above it")
    if len({address.loopback for address in addresses}) > 1:
        raise BadInput("--server: other hosts cannot reach a broker on loopback; give its host's name or address")
    return addresses


def _address(server: str) -> Address:
    if match := _ADDRESS.fullmatch(server.lower()):
        host, port = match[1] or match[2], int(match[3] or PORT)
        reachable = not ip.is_unspecified if (ip := _ip(host)) else not match[1] and host != PROFILER_NAME
        if reachable and 0 < port < 65536 - ROUTES:
            return Address(host, port)
    raise BadInput(
        f"--server {server}: give the HOST or HOST:PORT at which members reach the broker, with a port under "
        f"{65536 - ROUTES}, as in gpu1.example.com:4222 or [fd00::1]"
    )


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
