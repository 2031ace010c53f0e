"""Just enough HTTP/1.1. A framework would take longer to import than a launch may, and more of a core to stream."""

import asyncio
import json
from http import HTTPStatus


class Connection(asyncio.Protocol):
    def __init__(self, server):
        self.server = server
        self.received = b""
        self.pending = []
        self.closes = False
        self.on_lost = None

    def connection_made(self, transport):
        self.transport = transport

    def connection_lost(self, error):
        if self.on_lost:
            self.on_lost()

    def data_received(self, data):
        self.received += data
        head, separator, rest = self.received.partition(b"\r\n\r\n")
        if not separator:
            return
        first, *lines = head.decode("latin-1").split("\r\n")
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        length = int(headers.get("content-length", 0))
        if len(rest) < length:
            return
        self.received = rest[length:]
        self.closes = headers.get("connection", "").lower() == "close"
        self.server.handle(self, first.split()[1].partition("?")[0], headers, rest[:length])

    def respond(self, status, body=""):
        kind = "text/plain" if isinstance(body, str) else "application/json"
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self._write(_head(status, kind, f"content-length: {len(data)}") + data)
        self._end()

    def start_stream(self):
        self._write(_head(200, "text/event-stream", "transfer-encoding: chunked"))

    def queue(self, event):
        self.pending.append(event)

    def flush(self, ending=b""):
        if self.pending:
            data = "".join(self.pending).encode()
            self.pending.clear()
            self._write(b"%x\r\n%b\r\n%b" % (len(data), data, ending))

    def end_stream(self):
        self.flush(b"0\r\n\r\n")
        self._end()

    def _write(self, data):
        if not self.transport.is_closing():
            self.transport.write(data)

    def _end(self):
        self.on_lost = None
        if self.closes:
            self.transport.close()


def _head(status, kind, length):
    return f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ncontent-type: {kind}\r\n{length}\r\n\r\n".encode()
