"""Who may do what at the broker, as NATS JWTs.

A user's permissions do not keep roles apart, since nothing checks a reply subject. Accounts do. STORE owns the
streams. Each role has an account that imports the few subjects that it needs. PEERS, where members call each other,
imports nothing. The brokers know the accounts and not the users, so enrolling one tells them nothing.
"""

import base64
import hashlib
import json
import secrets
from collections.abc import Collection, Mapping
from typing import Any, get_args

import nkeys  # type: ignore[import-untyped]

from arbor_eventstore.broker.credentials import inbox
from arbor_eventstore.broker.streams import ARTIFACT_SUBJECT, ARTIFACTS, IMPORTED_API, LOG, OWN_API
from arbor_schemas.members import Role
from arbor_schemas.protocol.signing import SUBJECT

SYSTEM, STORE, PEERS = "system", "store", "peers"
ROLES: tuple[Role, ...] = get_args(Role)
NAMES = (SYSTEM, STORE, PEERS, *ROLES)

_PULL = f"CONSUMER.MSG.NEXT.{LOG}.*"
_READS = (
    _PULL,
    f"CONSUMER.CREATE.{LOG}.*",
    f"CONSUMER.DELETE.{LOG}.*",
    f"STREAM.MSG.GET.{LOG}",
    f"STREAM.MSG.GET.{ARTIFACTS}",
)
_CALLS = ("arbor.alive.>", "arbor.workbench.>")
_UNLIMITED = {"subs": -1, "data": -1, "payload": -1}
_ACCOUNT = _UNLIMITED | {"imports": -1, "exports": -1, "wildcards": True, "conn": -1, "leaf": 0}
_JETSTREAM = {"mem_storage": -1, "disk_storage": -1, "streams": -1, "consumer": -1}
_ISSUED = 1  # a user's time of issue. No clock enters a JWT, so none can be wrong

Claims = dict[str, Any]
Seeds = Mapping[str, str]  # by account


def new_seed(kind: str) -> str:
    prefix = {"operator": nkeys.PREFIX_BYTE_OPERATOR, "account": nkeys.PREFIX_BYTE_ACCOUNT}
    return str(nkeys.encode_seed(secrets.token_bytes(32), prefix.get(kind, nkeys.PREFIX_BYTE_USER)).decode())


def public(seed: str) -> str:
    return str(nkeys.from_seed(seed.encode()).public_key.decode())


def operator(signer: str, seeds: Seeds) -> str:
    return _jwt(signer, signer, "arbor", {"type": "operator", "system_account": public(seeds[SYSTEM])})


def account(signer: str, seeds: Seeds, name: str, revoked: Collection[str] = ()) -> str:
    """Brokers keep the version with the later time of issue, so that counts the revocations."""
    claims: Claims = {"type": "account", "limits": _ACCOUNT, "revocations": dict.fromkeys(revoked, _ISSUED)}
    if name == STORE:
        subjects = sorted({subject for role in ROLES for subject in _imports(role).values()})
        claims |= {"limits": _ACCOUNT | _JETSTREAM, "exports": list(map(_export, subjects))}
    elif name in ROLES:
        claims["imports"] = [_import(public(seeds[STORE]), *pair) for pair in _imports(name).items()]
    return _jwt(signer, seeds[name], name, claims, _ISSUED + len(revoked))


def user(seeds: Seeds, account: str, name: str, seed: str) -> str:
    claims: Claims = {"type": "user", **_UNLIMITED}
    if account == PEERS:
        claims |= {"pub": {"allow": [*_CALLS, "_INBOX.>"]}, "sub": {"allow": [*_CALLS, f"{inbox(seed)}.>"]}}
    elif account in ROLES:
        claims |= {"pub": {"allow": list(_imports(account))}, "sub": {"allow": [f"{inbox(seed)}.>"]}}
    return _jwt(seeds[account], seed, name, claims)


def _imports(role: str) -> dict[str, str]:
    """STORE's subjects, by their names in the role's account."""
    appends = () if role == "reader" else (f"{SUBJECT}.*.{role}.*", f"{ARTIFACT_SUBJECT}.*")
    return {f"{IMPORTED_API}.{call}": f"{OWN_API}.{call}" for call in _READS} | {name: name for name in appends}


def _export(subject: str) -> Claims:
    return {"subject": subject, "type": "service", "response_type": "Stream" if _PULL in subject else "Singleton"}


def _import(store: str, local: str, subject: str) -> Claims:
    return {"account": store, "subject": subject, "type": "service"} | (
        {"local_subject": local} if local != subject else {}
    )


def _jwt(signer: str, subject: str, name: str, nats: Claims, issued: int = _ISSUED) -> str:
    claims = {"iat": issued, "iss": public(signer), "sub": public(subject), "name": name, "nats": nats | {"version": 2}}
    claims["jti"] = hashlib.sha256(json.dumps(claims).encode()).hexdigest()
    signed = b".".join(_encoded(json.dumps(part).encode()) for part in ({"typ": "JWT", "alg": "ed25519-nkey"}, claims))
    return (signed + b"." + _encoded(nkeys.from_seed(signer.encode()).sign(signed))).decode()


def _encoded(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")
