"""Where the workbench listens: on loopback, or else behind the deployment's mutual TLS."""

import ipaddress
import re
import socket
from dataclasses import dataclass

import grpc

from arbor_eventstore.broker.credentials import Tls

_FORM = re.compile(r"(?:\[(?P<six>[0-9A-Fa-f:.]+)\]|(?P<host>[A-Za-z0-9][\w.-]*))(?::(?P<port>[0-9]{1,5}))?")
_LOOPBACK, _EVERYWHERE = "127.0.0.1", "0.0.0.0"


@dataclass(frozen=True)
class Address:
    host: str  # as specialists reach it
    port: int = 0  # any that is free

    @classmethod
    def parse(cls, text: str | None) -> "Address":
        match = _FORM.fullmatch(text or _LOOPBACK)
        if (
            not match
            or int(match["port"] or 0) > 65535
            or (host := match["six"] or match["host"]) in (_EVERYWHERE, "::")
        ):
            raise ValueError("expected the HOST or HOST:PORT that specialists reach, as in gpu-1.example.org:8710")
        return cls(_LOOPBACK if host == "localhost" else host, int(match["port"] or 0))

    def interface(self, tls: Tls | None) -> str:
        """A name stands for every interface, since a host often knows its own name as loopback."""
        try:
            interface = ipaddress.ip_address(self.host)
        except ValueError:
            interface = ipaddress.ip_address(_EVERYWHERE)
        if tls is None and not interface.is_loopback:
            raise ValueError("only a deployment's TLS can protect a workbench beyond loopback; see arbor init")
        return str(interface)

    def check(self, tls: Tls | None) -> None:
        """The workbench opens with the first campaign that needs it, which is too late to learn that it cannot."""
        interface = self.interface(tls)
        family = socket.AF_INET6 if ":" in interface else socket.AF_INET
        socket.create_server((interface, self.port), family=family).close()

    def listen(self, server: grpc.aio.Server, tls: Tls | None) -> str:
        """Returns what to tell specialists."""
        place = _joined(self.interface(tls), self.port)
        if tls is None:
            return _joined(self.host, server.add_insecure_port(place))
        pair = (tls.key.encode(), tls.certificate.encode())
        mutual = grpc.ssl_server_credentials([pair], tls.ca.encode(), require_client_auth=True)
        return _joined(self.host, server.add_secure_port(place, mutual))


def _joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
