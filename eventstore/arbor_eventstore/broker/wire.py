"""A NATS client that no message can stop, and that reconnects until it is refused.

nats-py stops reading for good at a subject that is not UTF-8 or holds a form feed, and at a malformed header. A broker
stores all of those, so messages are framed here, and the log's are handed over unparsed.
"""

import base64
import logging
import os
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import nkeys  # type: ignore[import-untyped]
from nats.aio.client import Client
from nats.errors import Error as NatsError
from nats.protocol.parser import Parser

from arbor_eventstore.broker.credentials import BROKER_NAME, Access, Tls
from arbor_eventstore.broker.streams import is_vulnerable, release

Frame = tuple[bytes, bytes, bytes, bytes]  # subject, reply, headers, data

# nats-py starts TLS behind asyncio's back, which then prints this at every close.
logging.getLogger("asyncio").addFilter(lambda record: "from eof_received()" not in str(record.msg))


class Wire(Client):
    def __init__(self, access: Access) -> None:
        super().__init__()
        self.access = access
        self.taps: dict[int, Callable[[Frame], None]] = {}  # subscriptions that take raw frames
        self._ps = _Framer(self)

    async def dial(self, **callbacks: Any) -> None:
        """Returns once a server has let us in, however long that takes."""
        await self.connect(
            list(self.access.servers),
            max_reconnect_attempts=-1,
            reconnect_time_wait=0.25 if self.access.tls is None else 0.5,  # type: ignore[arg-type]
            connect_timeout=5,
            ping_interval=4,  # a partition shows after three of these
            **_security(self.access),
            **callbacks,
        )

    def _connect_command(self) -> bytes:
        version = self._server_info.get("version", "")
        if self.access.tls and not self.access.allow_old_server and is_vulnerable(release(version)):
            raise OldServer(
                f"the broker runs nats-server {version}, which has known holes; upgrade it to 2.10.27, 2.11.1 or "
                "later, or create the deployment with arbor init --allow-old-server"
            )
        return super()._connect_command()

    async def _process_err(self, err_msg: str) -> None:
        await self._error_cb(NatsError(err_msg))
        if "permissions violation" not in err_msg:
            await self._process_op_err(NatsError(err_msg))

    async def _process_op_err(self, e: Exception) -> None:
        if self.is_connected and (writer := getattr(self._transport, "_io_writer", None)):
            writer.transport.abort()  # a polite close waits for a peer that may be cut off
        await super()._process_op_err(e)


class OldServer(NatsError):
    pass


class _Framer(Parser):
    nc: Wire

    async def parse(self, data: bytes = b"") -> None:
        buffer = self.buf
        buffer += data
        while (end := buffer.find(b"\r\n") + 2) > 1:
            kind, *words = (line := bytes(buffer[:end]))[:-2].split(b" ")
            if kind not in (b"MSG", b"HMSG"):
                del buffer[:end]
                await Parser(self.nc).parse(line)
                continue
            last = end + int(words.pop())
            if len(buffer) < last + 2:
                return
            body = min(end + int(words.pop()), last) if kind == b"HMSG" else end
            frame = words[0], b"".join(words[2:]), bytes(buffer[end:body]), bytes(buffer[body:last])
            del buffer[: last + 2]
            if tap := self.nc.taps.get(sid := int(words[1])):
                tap(frame)
            else:
                with suppress(ValueError, IndexError):  # a peer's junk
                    await self.nc._process_msg(sid, frame[0], frame[1], frame[3], frame[2])


def inbox(seed: str) -> str:
    """The one place where this user may listen for answers."""
    return f"_INBOX.{nkeys.from_seed(seed.encode()).public_key.decode()}"


def _security(access: Access) -> dict[str, Any]:
    options: dict[str, Any] = {"tls": tls_context(access.tls), "tls_hostname": BROKER_NAME} if access.tls else {}
    if (jwt := access.jwt) and (seed := access.seed):
        key = nkeys.from_seed(seed.encode())
        options["user_jwt_cb"] = jwt.encode
        options["signature_cb"] = lambda nonce: base64.b64encode(key.sign(nonce.encode()))
        options["inbox_prefix"] = inbox(seed)
    return options


def tls_context(tls: Tls) -> ssl.SSLContext:
    context = ssl.create_default_context(cadata=tls.ca)
    with _piped(tls.certificate) as certificate, _piped(tls.key) as key:
        context.load_cert_chain(certificate, key)
    return context


@contextmanager
def _piped(text: str) -> Iterator[str]:
    """OpenSSL wants a path, and a key should touch no disk."""
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"):
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(text.encode()[:16384])  # more might not fit into the pipe
        yield f"/dev/fd/{reading}"
