"""Keys, and the root key's word on who is a member."""

from typing import Literal

from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey

from arbor_schemas.model import Model

Role = Literal["operator", "orchestrator", "critic", "profiler", "specialist", "reader"]


def public_key(secret: str) -> str:
    return SigningKey(bytes.fromhex(secret)).verify_key.encode().hex()


def sign(secret: str, data: bytes) -> str:
    return SigningKey(bytes.fromhex(secret)).sign(data).signature.hex()


def verified(key: str, data: bytes, signature: str) -> bool:
    try:
        VerifyKey(bytes.fromhex(key)).verify(data, bytes.fromhex(signature))
    except (CryptoError, ValueError):
        return False
    return True


class Certificate(Model):
    """The root key's word that `key` belongs to this member."""

    name: str
    role: Role
    key: str
    signature: str

    @classmethod
    def issue(cls, root_secret: str, name: str, role: Role, key: str) -> "Certificate":
        return cls(name=name, role=role, key=key, signature=sign(root_secret, _statement(name, role, key)))

    def issued_by(self, root_key: str) -> bool:
        return verified(root_key, _statement(self.name, self.role, self.key), self.signature)


def _statement(name: str, role: Role, key: str) -> bytes:
    return f"arbor member\n{role}\n{key}\n{name}".encode()


class Revocation(Model):
    """The root key's word that `key` belongs to no member any more."""

    key: str
    signature: str

    @classmethod
    def issue(cls, root_secret: str, key: str) -> "Revocation":
        return cls(key=key, signature=sign(root_secret, _dismissal(key)))

    def issued_by(self, root_key: str) -> bool:
        return verified(root_key, _dismissal(self.key), self.signature)


def _dismissal(key: str) -> bytes:
    return f"arbor revoked\n{key}".encode()
