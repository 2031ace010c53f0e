"""Where a deployment's brokers listen."""

import ipaddress
import re
from collections.abc import Sequence
from typing import NamedTuple

from arbor_eventstore.broker.credentials import PROFILER_NAME
from arbor_schemas.errors import BadInput

DEFAULT_PORT = 4222
ROUTE_PORT_OFFSET = 2000  # a broker's port for the other brokers is this far above its port for clients
_PORT_LIMIT = 65536 - ROUTE_PORT_OFFSET
_ADDRESS = re.compile(
    r"(?:\[(?P<bracketed>[0-9a-f:.]+)\]|(?P<host>[a-z0-9][a-z0-9_.-]{0,252}))(?::(?P<port>[0-9]{1,5}))?"
)


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def route(self) -> "Address":
        """Where the other brokers of a cluster reach this one."""
        return Address(self.host, self.port + ROUTE_PORT_OFFSET)

    @property
    def is_loopback(self) -> bool:
        if ip := _parse_ip(self.host):
            return ip.is_loopback
        return self.host == "localhost"

    @property
    def listen(self) -> "Address":
        """The address to bind. Behind NAT or in a container, a host's public address is not one of its own."""
        return self if self.is_loopback else Address("0.0.0.0", self.port)


def parse(servers: Sequence[str]) -> list[Address]:
    """The values of `--server`, checked. With none, one broker on loopback."""
    addresses = [_parse_address(server) for server in servers or ["127.0.0.1"]]
    if len(addresses) == 2:
        raise BadInput("--server: a cluster of two brokers stops when either does; give one, or three or more")
    in_use = addresses + [address.route for address in addresses]
    if len(set(in_use)) < len(in_use):
        raise BadInput(f"--server: each broker needs a port of its own, and the one {ROUTE_PORT_OFFSET} above it")
    if len({address.is_loopback for address in addresses}) > 1:
        raise BadInput("--server: other hosts cannot reach a broker on loopback; give its host's name or address")
    return addresses


def _parse_address(server: str) -> Address:
    if match := _ADDRESS.fullmatch(server.lower()):
        address = Address(match["bracketed"] or match["host"], int(match["port"] or DEFAULT_PORT))
        if _is_valid_host(address.host, bracketed=bool(match["bracketed"])) and 0 < address.port < _PORT_LIMIT:
            return address
    raise BadInput(
        f"--server {server}: give the HOST or HOST:PORT at which members reach the broker, with a port under "
        f"{_PORT_LIMIT}, as in gpu1.example.com:4222 or [fd00::1]"
    )


def _is_valid_host(host: str, bracketed: bool) -> bool:
    if ip := _parse_ip(host):
        return not ip.is_unspecified
    # A broker's certificate names its host, and must not pass for a profiler's.
    return not bracketed and host != PROFILER_NAME


def _parse_ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
