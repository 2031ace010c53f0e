"""`python -m arbor_cli.healthcheck PORT | FOLDER` exits 0 if a service, or a broker, is healthy.

PORT is the service's `--health`; FOLDER is the broker's. A container runs this repeatedly, beside the server that is
being measured, so it imports nothing else of Arbor's.
"""

import json
import socket
import sys
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urlsplit

_TIMEOUT = 4  # seconds


def service(port: int) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection("127.0.0.1", port, timeout=_TIMEOUT)) as connection:
        connection.request("GET", "/healthz")
        return connection.getresponse().status == 200
    return False


def broker(folder: Path) -> bool:
    """nats-server sends an INFO line to every new connection, before the TLS handshake."""
    with suppress(OSError):
        settings = json.loads((folder / "broker.json").read_bytes())
        url = urlsplit(settings["access"]["servers"][0])
        with socket.create_connection((url.hostname, url.port), _TIMEOUT) as connection:
            return connection.recv(4096).startswith(b"INFO ")
    return False


if __name__ == "__main__":
    target = sys.argv[1]
    healthy = service(int(target)) if target.isdecimal() else broker(Path(target))
    sys.exit(0 if healthy else 1)
