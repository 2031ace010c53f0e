"""`arbor run`, `demo`, `check`, `resume` and `stop`."""
