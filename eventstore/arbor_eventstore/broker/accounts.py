"""Who may do what at the broker, as NATS JWTs.

User permissions cannot keep the roles apart, since nothing checks a reply subject. So there are separate accounts:

- STORE owns the streams.
- Each role has an account, which imports the few subjects that the role needs from STORE.
- PEERS, where members call each other, imports nothing.

The brokers know the accounts and not the users, so enrolling a member needs no change at the brokers.
"""

import base64
import hashlib
import json
import secrets
from collections.abc import Collection, Mapping
from typing import Any, Literal, get_args

import nkeys  # type: ignore[import-untyped]

from arbor_eventstore.broker.credentials import inbox
from arbor_eventstore.broker.streams import ARTIFACT_SUBJECT, ARTIFACTS, IMPORTED_API, LOG, OWN_API
from arbor_schemas.members import Role
from arbor_schemas.protocol.signing import SUBJECT

SYSTEM = "system"
STORE = "store"
PEERS = "peers"
ROLES: tuple[Role, ...] = get_args(Role)
NAMES = (SYSTEM, STORE, PEERS, *ROLES)

_PULL_CALL = f"CONSUMER.MSG.NEXT.{LOG}.*"
_READ_CALLS = (  # of the JetStream API
    _PULL_CALL,
    f"CONSUMER.CREATE.{LOG}.*",
    f"CONSUMER.DELETE.{LOG}.*",
    f"STREAM.MSG.GET.{LOG}",
    f"STREAM.MSG.GET.{ARTIFACTS}",
)
PEER_SUBJECTS = ("arbor.alive.>", "arbor.workbench.>")  # between members

# A limit of -1 is no limit.
_USER_LIMITS = {"subs": -1, "data": -1, "payload": -1}
_ACCOUNT_LIMITS = _USER_LIMITS | {"imports": -1, "exports": -1, "wildcards": True, "conn": -1, "leaf": 0}
_JETSTREAM_LIMITS = {"mem_storage": -1, "disk_storage": -1, "streams": -1, "consumer": -1}

_ISSUED_AT = 1  # a constant and not the time, so that a wrong clock cannot invalidate a JWT
_JWT_HEADER = {"typ": "JWT", "alg": "ed25519-nkey"}
_SEED_PREFIXES = {
    "operator": nkeys.PREFIX_BYTE_OPERATOR,
    "account": nkeys.PREFIX_BYTE_ACCOUNT,
    "user": nkeys.PREFIX_BYTE_USER,
}

Claims = dict[str, Any]
Seeds = Mapping[str, str]  # by account


def new_seed(kind: Literal["operator", "account", "user"]) -> str:
    """A seed is the private half of an NKey."""
    return str(nkeys.encode_seed(secrets.token_bytes(32), _SEED_PREFIXES[kind]).decode())


def public_nkey(seed: str) -> str:
    return str(nkeys.from_seed(seed.encode()).public_key.decode())


def operator_jwt(operator_seed: str, seeds: Seeds) -> str:
    claims = {"type": "operator", "system_account": public_nkey(seeds[SYSTEM])}
    return _sign_jwt(operator_seed, operator_seed, "arbor", claims)


def account_jwt(operator_seed: str, seeds: Seeds, account: str, revoked: Collection[str] = ()) -> str:
    """`revoked` holds users' public keys."""
    claims: Claims = {"type": "account", "limits": _ACCOUNT_LIMITS, "revocations": dict.fromkeys(revoked, _ISSUED_AT)}
    if account == STORE:
        exported = {subject for role in ROLES for subject in imported_subjects(role).values()}
        claims["limits"] = _ACCOUNT_LIMITS | _JETSTREAM_LIMITS
        claims["exports"] = [_export_claim(subject) for subject in sorted(exported)]
    elif account in ROLES:
        store_key = public_nkey(seeds[STORE])
        claims["imports"] = [
            _import_claim(store_key, local, subject) for local, subject in imported_subjects(account).items()
        ]
    # Of two JWTs for one account, a broker keeps the one that was issued later: here, the one with more revocations.
    return _sign_jwt(operator_seed, seeds[account], account, claims, issued_at=_ISSUED_AT + len(revoked))


def user_jwt(seeds: Seeds, account: str, name: str, user_seed: str) -> str:
    claims: Claims = {"type": "user", **_USER_LIMITS}
    own_inbox = f"{inbox(user_seed)}.>"
    if account == PEERS:
        claims["pub"] = {"allow": [*PEER_SUBJECTS, "_INBOX.>"]}
        claims["sub"] = {"allow": [*PEER_SUBJECTS, own_inbox]}
    elif account in ROLES:
        claims["pub"] = {"allow": list(imported_subjects(account))}
        claims["sub"] = {"allow": [own_inbox]}
    return _sign_jwt(seeds[account], user_seed, name, claims)


def imported_subjects(role: str) -> dict[str, str]:
    """Maps each subject that a role may publish on to the same subject's name in STORE."""
    subjects = {f"{IMPORTED_API}.{call}": f"{OWN_API}.{call}" for call in _READ_CALLS}
    if role != "reader":
        for subject in (f"{SUBJECT}.*.{role}.*", f"{ARTIFACT_SUBJECT}.*"):
            subjects[subject] = subject
    return subjects


def _export_claim(subject: str) -> Claims:
    response_type = "Stream" if _PULL_CALL in subject else "Singleton"  # a pull has many replies
    return {"subject": subject, "type": "service", "response_type": response_type}


def _import_claim(store_key: str, local_subject: str, subject: str) -> Claims:
    claim = {"account": store_key, "subject": subject, "type": "service"}
    if local_subject != subject:
        claim["local_subject"] = local_subject
    return claim


def _sign_jwt(issuer_seed: str, subject_seed: str, name: str, nats: Claims, issued_at: int = _ISSUED_AT) -> str:
    claims = {
        "iat": issued_at,
        "iss": public_nkey(issuer_seed),
        "sub": public_nkey(subject_seed),
        "name": name,
        "nats": nats | {"version": 2},
    }
    claims["jti"] = hashlib.sha256(json.dumps(claims).encode()).hexdigest()
    header = _base64url(json.dumps(_JWT_HEADER).encode())
    payload = _base64url(json.dumps(claims).encode())
    signature = nkeys.from_seed(issuer_seed.encode()).sign(f"{header}.{payload}".encode())
    return f"{header}.{payload}.{_base64url(signature)}"


def _base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
