"""Names from `arbor_schemas.secrets`, which defines what a secret is."""

from arbor_schemas.secrets import UNKNOWN_VALUE, is_secret

__all__ = ["UNSEEN", "is_secret"]

UNSEEN = UNKNOWN_VALUE
