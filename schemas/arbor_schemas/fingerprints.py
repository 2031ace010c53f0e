"""The fingerprint of a public key: a short hash that people can compare."""

import hashlib

DIGITS = 32


def fingerprint(key: str) -> str:
    return hashlib.sha256(bytes.fromhex(key)).hexdigest()[:DIGITS]
