"""Whether a launch can be trusted, and whether its change did harm."""
