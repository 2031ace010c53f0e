"""`arbor report` and `ui`."""
