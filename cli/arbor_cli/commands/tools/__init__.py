"""`arbor profile`, `diagnose` and `schema`."""
