"""The Orchestrator: what to try, and whether it is a gain."""
