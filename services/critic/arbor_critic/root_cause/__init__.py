"""Root-cause analysis: why a launch failed, which setting caused it, and what to forbid."""
