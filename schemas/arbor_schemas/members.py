"""Ed25519 keys and signatures, and the certificates by which a deployment's root key admits and revokes members."""

import hashlib
from typing import Literal

from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey

from arbor_schemas.model import Model

Role = Literal["operator", "orchestrator", "critic", "profiler", "specialist", "reader"]


FINGERPRINT_DIGITS = 32


def fingerprint(key: str) -> str:
    """A short hash of a public key, which people can compare."""
    return hashlib.sha256(bytes.fromhex(key)).hexdigest()[:FINGERPRINT_DIGITS]


def public_key(secret: str) -> str:
    return SigningKey(bytes.fromhex(secret)).verify_key.encode().hex()


def sign(secret: str, data: bytes) -> str:
    return SigningKey(bytes.fromhex(secret)).sign(data).signature.hex()


def is_valid_signature(key: str, data: bytes, signature: str) -> bool:
    try:
        VerifyKey(bytes.fromhex(key)).verify(data, bytes.fromhex(signature))
    except (CryptoError, ValueError):
        return False
    return True


class Certificate(Model):
    """A statement, signed by the root key, that `key` belongs to this member."""

    name: str
    role: Role
    key: str
    signature: str

    @classmethod
    def issue(cls, root_secret: str, name: str, role: Role, key: str) -> "Certificate":
        signature = sign(root_secret, _certificate_bytes(name, role, key))
        return cls(name=name, role=role, key=key, signature=signature)

    def issued_by(self, root_key: str) -> bool:
        return is_valid_signature(root_key, _certificate_bytes(self.name, self.role, self.key), self.signature)


def _certificate_bytes(name: str, role: Role, key: str) -> bytes:
    return f"arbor member\n{role}\n{key}\n{name}".encode()


class Revocation(Model):
    """A statement, signed by the root key, that `key` no longer belongs to a member."""

    key: str
    signature: str

    @classmethod
    def issue(cls, root_secret: str, key: str) -> "Revocation":
        return cls(key=key, signature=sign(root_secret, _revocation_bytes(key)))

    def issued_by(self, root_key: str) -> bool:
        return is_valid_signature(root_key, _revocation_bytes(self.key), self.signature)


def _revocation_bytes(key: str) -> bytes:
    return f"arbor revoked\n{key}".encode()
