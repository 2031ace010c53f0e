"""A second copy of a home's store, from which damage is mended. Like the daemon, it needs only the standard library."""
