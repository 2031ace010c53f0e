"""When each event is allowed, and what it changes. A rule returns the next state, or raises `Void`."""
