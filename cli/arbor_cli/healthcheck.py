"""`python -m arbor_cli.healthcheck PORT | FOLDER` exits 0 if all is well with a service, or with a broker.

PORT is the service's `--health`; FOLDER is the broker's. A container asks again and again, beside what is being
measured, so this imports nothing else of Arbor's.
"""

import json
import socket
import sys
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urlsplit

_PATIENCE = 4  # seconds


def service(port: int) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection("127.0.0.1", port, timeout=_PATIENCE)) as connection:
        connection.request("GET", "/healthz")
        return connection.getresponse().status == 200
    return False


def broker(folder: Path) -> bool:
    """It greets whoever connects, before TLS begins."""
    with suppress(OSError):
        url = urlsplit(json.loads((folder / "broker.json").read_bytes())["access"]["servers"][0])
        with socket.create_connection((url.hostname, url.port), _PATIENCE) as connection:
            return connection.recv(4096).startswith(b"INFO ")
    return False


if __name__ == "__main__":
    target = sys.argv[1]
    sys.exit(not (service(int(target)) if target.isdecimal() else broker(Path(target))))
