"""How events are signed, and which of them count: the envelope, the fold and its rules."""
