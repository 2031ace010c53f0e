"""Guardrails: whether a launch can be trusted, and whether its change did harm. To add one, see `checks.py`."""
