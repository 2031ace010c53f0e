"""Specialists: ideas, and their implementation. The three names here are the public Python API."""

from arbor_schemas.views.briefs import TaskBrief
from arbor_specialists.api import Proposal, Specialist

__all__ = ["Proposal", "Specialist", "TaskBrief"]
