"""Playbooks: what is worth trying on each engine, and when. They are the YAML files in `engines/`."""

from arbor_specialists.playbook.demand import awaits_loads, goal_facts
from arbor_specialists.playbook.entries import Entry, load
from arbor_specialists.playbook.matching import actions, actions_with_follow_ups
from arbor_specialists.playbook.skips import Skip, inapplicable

__all__ = ["Entry", "Skip", "actions", "actions_with_follow_ups", "awaits_loads", "goal_facts", "inapplicable", "load"]
