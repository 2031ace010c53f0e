"""`arbor clean`."""
