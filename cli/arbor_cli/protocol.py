"""The protocol's description, at the address from which the checks of released formats import it."""

from arbor_eventstore.asyncapi import calls, schemas

__all__ = ["calls", "schemas"]
