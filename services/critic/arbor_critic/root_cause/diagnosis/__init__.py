"""The root cause in a server's log."""

from arbor_critic.root_cause.diagnosis.findings import diagnose

__all__ = ["diagnose"]
