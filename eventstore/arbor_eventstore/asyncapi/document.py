"""The AsyncAPI 3 document, from a member's side."""

from arbor_eventstore.asyncapi import schemas
from arbor_eventstore.asyncapi.calls import ANSWERS, CALLS, Call
from arbor_eventstore.asyncapi.schemas import Json
from arbor_eventstore.broker.credentials import BROKER_NAME
from arbor_schemas.events import PROTOCOL

_ABOUT = "What a member of an Arbor deployment can publish and ask. docs/protocol.md has what a schema cannot express."


def document() -> Json:
    operations = {name: _operation("send", name, call) for name, call in CALLS.items()}
    answering = {f"{name}Answer": _operation("receive", name, c) for name, c in CALLS.items() if c.server == "peers"}
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "Arbor", "version": str(PROTOCOL), "description": _ABOUT},
        "servers": {"log": _server("jwt"), "peers": _server("peer_jwt")},
        "channels": {name: _channel(name, call) for name, call in CALLS.items()} | {"inbox": _inbox()},
        "operations": operations | answering,
        "components": {"schemas": schemas.components()},
    }


def _server(jwt: str) -> Json:
    return {
        "host": "{server}",
        "protocol": "nats",
        "description": f"A connection as the NATS user `{jwt}` of the credentials file, whose key is `seed`.",
        "variables": {"server": {"description": "HOST:PORT of any of its `servers`."}},
        "security": [{"type": "X509", "description": f"Mutual TLS, with its `tls`. The broker is {BROKER_NAME}."}],
    }


def _channel(name: str, call: Call) -> Json:
    return {
        "address": call.address,
        "description": call.description,
        "servers": [_ref("servers", call.server)],
        "messages": {name: call.request},
    } | ({"parameters": call.parameters} if call.parameters else {})


def _inbox() -> Json:
    description = (
        "A request's reply subject. It starts with `_INBOX.`, the public key of the asker's `seed`, and a dot."
    )
    return {"address": None, "description": description, "messages": ANSWERS}


def _operation(action: str, name: str, call: Call) -> Json:
    reply = {"channel": _ref("channels", "inbox"), "messages": [_ref("channels", "inbox", "messages", call.answer)]}
    return {"action": action, "channel": _ref("channels", name), "reply": reply}


def _ref(*path: str) -> Json:
    return {"$ref": "/".join(("#", *path))}
