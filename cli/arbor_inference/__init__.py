"""Arbor from Python: plan a campaign, run it, steer it, and read its result. Only the names here are public."""

from arbor_inference._campaigns import Campaign, Run, plan, resume, run
from arbor_inference._errors import BadInput, Error, Failed, Interrupted, NotShown
from arbor_inference._results import Recipe, Result, Steering
from arbor_schemas.views.plan import Plan

__all__ = [
    "BadInput",
    "Campaign",
    "Error",
    "Failed",
    "Interrupted",
    "NotShown",
    "Plan",
    "Recipe",
    "Result",
    "Run",
    "Steering",
    "plan",
    "resume",
    "run",
]
