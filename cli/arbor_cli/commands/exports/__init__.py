"""`arbor export`, `replay`, `audit` and `verify`."""
