"""The load generator: prompts, the HTTP client and timed requests."""
