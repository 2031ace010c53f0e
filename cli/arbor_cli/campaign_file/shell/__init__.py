"""Reads a pasted command as a shell would, without running one: `tokens`, `statements`, `expansion`, `script`."""
