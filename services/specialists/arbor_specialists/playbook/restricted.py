"""Leaves out of an offer the actions that break a restriction, and says why."""

from collections import defaultdict
from collections.abc import Iterator

from arbor_schemas.actions import Action
from arbor_schemas.analysis.restrictions import Restrictions, Violation
from arbor_schemas.settings import describe
from arbor_schemas.state import State

Skipped = list[tuple[Action, Violation]]


def split(state: State, actions: list[Action]) -> tuple[list[Action], Skipped]:
    """The actions to offer, and the others. One that does not fit alone is offered with each action that makes room."""
    restrictions = Restrictions(state)

    def violations(action: Action) -> list[Violation]:
        return list(restrictions.capacity_violations(state.changes(action.settings)))

    allowed = [action for action in actions if not violations(action)]
    offered = list(allowed)
    skipped: Skipped = []
    for action in actions:
        broken = violations(action)
        if [violation.rule for violation in broken] == ["memory"]:
            offered += [variant for variant in _with_each(action, allowed) if not violations(variant)]
        if broken:
            skipped.append((action, broken[0]))
    # The search combines actions, so there is nothing to say of a value that it can still reach.
    reachable = {setting for action in offered for setting in action.settings.items()}
    return offered, [(action, why) for action, why in skipped if _is_worth_saying(action, why, reachable)]


def notes(skipped: Skipped) -> Iterator[str]:
    """One for each remedy."""
    by_remedy: dict[str, dict[str, str]] = defaultdict(dict)
    for action, violation in skipped:
        by_remedy[violation.remedy].setdefault(describe({action.key: action.value}), violation.reason)
    for remedy, reasons in by_remedy.items():
        listed = "; ".join(f"{name}, which {reason}" for name, reason in reasons.items())
        yield f"Not tried: {listed}. {remedy}".strip()


def _with_each(action: Action, others: list[Action]) -> Iterator[Action]:
    for other in others:
        if other.settings.keys().isdisjoint(action.settings):
            yield action.model_copy(update={"needs": action.needs | other.settings})


def _is_worth_saying(action: Action, violation: Violation, reachable: set[tuple[str, str | bool]]) -> bool:
    """Another device count is, even where the same value is tried with more replicas."""
    return (action.key, action.value) not in reachable or (violation.rule == "device_count" and not action.needs)
