"""Every subject that a member of a deployment can use. Each is a request, and has an answer."""

from dataclasses import dataclass, field
from typing import Literal

from arbor_eventstore.asyncapi.schemas import COMPONENTS, Json, stored_name, summary
from arbor_eventstore.broker.streams import (
    ALIVE_SUBJECT,
    ARTIFACT_SUBJECT,
    ARTIFACTS,
    IMPORTED_API,
    LOG,
    WORKBENCH_SUBJECT,
)
from arbor_eventstore.reader import SIGNATURE
from arbor_schemas.events import EVENTS
from arbor_schemas.protocol.signing import subject


@dataclass(frozen=True)
class Call:
    address: str
    description: str
    request: Json
    answer: str  # in ANSWERS
    parameters: Json = field(default_factory=dict)
    server: Literal["log", "peers"] = "log"  # among peers, members also do the answering


def _object(*required: str, **properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(required)}


def _json(*required: str, **properties: Json) -> Json:
    return {"contentType": "application/json", "payload": _object(*required, **properties)}


def _bytes(description: str, kind: str = "application/octet-stream") -> Json:
    return {"contentType": kind, "description": description}


_TEXT, _NUMBER = {"type": "string"}, {"type": "integer"}
_BASE64 = _TEXT | {"contentEncoding": "base64"}
_ERROR = _object("code", code=_NUMBER, err_code=_NUMBER, description=_TEXT)
_STORED = _object("subject", "seq", "time", subject=_TEXT, seq=_NUMBER, time=_TEXT, hdrs=_BASE64, data=_BASE64)
_QUERY = _json(seq=_NUMBER, next_by_subj=_TEXT, last_by_subj=_TEXT)
_EMPTY = _bytes("Empty.")
_CAMPAIGN = {"campaign": {"description": "The campaign's id."}}
_CONSUMER = {"consumer": {"description": "A random name, shown to no other member."}}
_SIGNED = _object(
    SIGNATURE,
    **{
        SIGNATURE: _TEXT | {"pattern": "^[0-9a-fA-F]{128}$", "description": "Ed25519, over the payload's exact bytes."},
        "Nats-Msg-Id": _TEXT | {"description": "Random, and the same when a request is repeated."},
    },
)

ANSWERS = {
    "stored": _json(stream=_TEXT, seq=_NUMBER, duplicate={"type": "boolean"}, error=_ERROR),
    "found": _json(message=_STORED, error=_ERROR),
    "done": _json(error=_ERROR),
    "delivered": _bytes("An entry as it was stored, which may be anything; or a status, which has no reply subject."),
    "present": _EMPTY,
    "address": _bytes("HOST:PORT of the gRPC service in workbench.proto.", "text/plain"),
}


def _append(name: str) -> Call:
    roles = EVENTS[name].roles
    return Call(
        subject("{campaign}", "{role}", name),
        f"Published by the {' or '.join(roles)}. {summary(name)}".strip(),
        {"contentType": "application/json", "headers": _SIGNED, "payload": {"$ref": COMPONENTS + stored_name(name)}},
        "stored",
        _CAMPAIGN | {"role": {"description": "The author's.", "enum": list(roles)}},
    )


CALLS = {name: _append(name) for name in EVENTS} | {
    "entry": Call(f"{IMPORTED_API}.STREAM.MSG.GET.{LOG}", "Read one entry of the log.", _QUERY, "found"),
    "createConsumer": Call(
        f"{IMPORTED_API}.CONSUMER.CREATE.{LOG}.{{consumer}}",
        "Create a JetStream pull consumer of the log.",
        _json("stream_name", "config", stream_name={"const": LOG}, config={"type": "object"}),
        "done",
        _CONSUMER,
    ),
    "pull": Call(
        f"{IMPORTED_API}.CONSUMER.MSG.NEXT.{LOG}.{{consumer}}",
        "Read many entries, each as an answer of its own. Times are in nanoseconds.",
        _json(batch=_NUMBER, max_bytes=_NUMBER, expires=_NUMBER, idle_heartbeat=_NUMBER),
        "delivered",
        _CONSUMER,
    ),
    "deleteConsumer": Call(
        f"{IMPORTED_API}.CONSUMER.DELETE.{LOG}.{{consumer}}", "Delete a consumer.", _EMPTY, "done", _CONSUMER
    ),
    "putArtifact": Call(
        f"{ARTIFACT_SUBJECT}.{{digest}}",
        "Store bulk that an event refers to.",
        _bytes("The data, a chunk of it, or `chunks` and their sequences, each after a space."),
        "stored",
        {"digest": {"description": "The SHA-256 of the whole, in lower-case hex; or `chunk`."}},
    ),
    "getArtifact": Call(f"{IMPORTED_API}.STREAM.MSG.GET.{ARTIFACTS}", "Read an artifact or a chunk.", _QUERY, "found"),
    "alive": Call(
        f"{ALIVE_SUBJECT}.{{process}}",
        "A process keeps its claims for as long as it answers.",
        _EMPTY,
        "present",
        {"process": {"description": "As in its envelopes."}},
        "peers",
    ),
    "workbench": Call(
        f"{WORKBENCH_SUBJECT}.{{campaign}}",
        "Find a workbench. The profilers that serve the campaign answer.",
        _EMPTY,
        "address",
        _CAMPAIGN,
        "peers",
    ),
}
