"""Where the workbench listens: on loopback, or else behind the deployment's mutual TLS."""

import ipaddress
import re
import socket
from dataclasses import dataclass

import grpc

from arbor_eventstore.broker.credentials import Tls
from arbor_profiler.host.ports import LOOPBACK

_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>[0-9A-Fa-f:.]+)\]|(?P<host>[A-Za-z0-9][\w.-]*))(?::(?P<port>[0-9]{1,5}))?")
_ALL_INTERFACES = "0.0.0.0"
_BAD_ADDRESS = "expected the HOST or HOST:PORT that specialists reach, as in gpu-1.example.org:8710"


@dataclass(frozen=True)
class Address:
    host: str  # as specialists reach it
    port: int = 0  # any that is free

    @classmethod
    def parse(cls, text: str | None) -> "Address":
        match = _HOST_AND_PORT.fullmatch(text or LOOPBACK)
        if not match:
            raise ValueError(_BAD_ADDRESS)
        host = match["ipv6"] or match["host"]
        port = int(match["port"] or 0)
        if port > 65535 or host in (_ALL_INTERFACES, "::"):
            raise ValueError(_BAD_ADDRESS)
        return cls(LOOPBACK if host == "localhost" else host, port)

    def interface(self, tls: Tls | None) -> str:
        """The IP address to bind. A name stands for all interfaces, since a host often resolves its own to loopback."""
        try:
            interface = ipaddress.ip_address(self.host)
        except ValueError:
            interface = ipaddress.ip_address(_ALL_INTERFACES)
        if tls is None and not interface.is_loopback:
            raise ValueError("only a deployment's TLS can protect a workbench beyond loopback; see arbor init")
        return str(interface)

    def check(self, tls: Tls | None) -> None:
        """Raises at start-up if the address cannot be bound. The workbench opens only when a campaign needs it."""
        interface = self.interface(tls)
        family = socket.AF_INET6 if ":" in interface else socket.AF_INET
        socket.create_server((interface, self.port), family=family).close()

    def listen(self, server: grpc.aio.Server, tls: Tls | None) -> str:
        """Adds the port to `server`, and returns the address to give to specialists."""
        bind_address = _host_and_port(self.interface(tls), self.port)
        if tls is None:
            return _host_and_port(self.host, server.add_insecure_port(bind_address))
        key_and_certificate = (tls.key.encode(), tls.certificate.encode())
        mutual = grpc.ssl_server_credentials([key_and_certificate], tls.ca.encode(), require_client_auth=True)
        return _host_and_port(self.host, server.add_secure_port(bind_address, mutual))


def _host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
