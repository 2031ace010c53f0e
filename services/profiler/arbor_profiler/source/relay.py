"""Runs a server inside the sandbox, and forwards the profiler's connections to it: `relay.py FD PORT COMMAND...`.

FD is a socket that listens on the host's loopback. The server does not inherit it, and has no other way out.
"""

import socket
import subprocess
import sys
import threading
from contextlib import suppress


def main(descriptor: str, port: str, *command: str) -> None:
    listener = socket.socket(fileno=int(descriptor))
    threading.Thread(target=_accept, args=(listener, int(port)), daemon=True).start()
    code = subprocess.call(command)
    sys.exit(128 - code if code < 0 else code)  # a signal's number, as a shell reports it


def _accept(listener: socket.socket, port: int) -> None:
    while True:
        connection, _ = listener.accept()
        threading.Thread(target=_forward, args=(connection, port), daemon=True).start()


def _forward(outer: socket.socket, port: int) -> None:
    with outer, suppress(OSError), socket.create_connection(("127.0.0.1", port)) as inner:
        for end in outer, inner:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        requests = threading.Thread(target=_copy, args=(outer, inner), daemon=True)
        requests.start()
        _copy(inner, outer)
        requests.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    main(*sys.argv[1:])
