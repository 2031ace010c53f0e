"""Claude as a specialist: an agent that is built for one task from `prompts/`, and the tools that it can call."""

from arbor_specialists.claude.agent import ANNOUNCEMENT, worker

__all__ = ["ANNOUNCEMENT", "worker"]
