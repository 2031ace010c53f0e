"""What became of each value of one setting in a campaign, and why."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from arbor_cli.view import wording
from arbor_schemas.analysis.restrictions import Restrictions
from arbor_schemas.analysis.tries import tries
from arbor_schemas.lessons import Lesson
from arbor_schemas.settings import (
    Settings,
    Value,
    describe,
    describe_region,
    is_written_as,
    normalized_value,
    same_value,
)
from arbor_schemas.state import Node, State, Trial
from arbor_schemas.views import ending, frontier, summary
from arbor_specialists.decide import skipped_actions

Outcome = Literal["kept", "refused", "left_out", "open", "banned", "skipped", "untried"]
Verdict = tuple[Outcome, str]

_ESTIMATES = {  # by the kind of lesson
    "gain": "it may gain, but no command with it was proved to be better",
    "loss": "it is slower",
    "nothing": "its effect is too small to matter",
    "unclear": "its effect is not distinguishable from none",
}


class Asked(NamedTuple):
    name: str
    value: str | None = None  # None asks about every value

    @classmethod
    def parse(cls, word: str) -> "Asked":
        """`--flag`, `--flag=value`, `--flag value`, `NAME` or `NAME=value`."""
        name, *value = re.split(r"=|\s+", word.strip(), maxsplit=1)
        return cls(name, *value)

    def covers_key(self, state: State, key: str) -> bool:
        """A name is written as in `goal.frozen`, or as Arbor shows it."""
        shown = describe({key: True})
        return self.name in (shown, shown.removeprefix("-D")) or state.is_named_in([self.name], key, True)

    def covers(self, state: State, key: str, value: Value | None) -> bool:
        if describe({key: True}) == f"{self.name} {self.value}":  # a patch
            return True
        is_value = self.value is None or value is None or is_written_as(value, self.value)
        return is_value and self.covers_key(state, key)


class History(NamedTuple):
    key: str
    value: Value | None  # None if the playbook skipped the setting before it had chosen a value
    outcome: Outcome
    reason: str
    idea: str  # why it was offered
    effect: Lesson | None
    nodes: list[Node]
    launches: list[Trial]


def histories(state: State, asked: Asked) -> list[History]:
    """One for each value that the campaign launched, was offered or skipped."""
    skips = _skips(state)
    values = {}
    for key, value in (*_changed_values(state), *skips):
        if asked.covers(state, key, value):
            values[key, None if value is None else normalized_value(value)] = key, value
    return [_history(state, key, value, skips.get((key, value), "")) for key, value in values.values()]


def known_keys(state: State) -> set[str]:
    """Every setting that the campaign could tell something of."""
    flags = {flag.names[0] for flag in state.survey.flags} if state.survey else set()
    met = {key for key, _ in (*_changed_values(state), *_skips(state))}
    return flags | met | state.effective({}).keys() | {knob.key for knob in state.spec.knobs}


def rejected_suggestions(state: State, asked: Asked) -> Iterator[str]:
    for task in state.tasks:
        rejected = task.finished.rejected if task.finished else {}
        for name, reason in rejected.items():
            if asked.covers_key(state, Asked.parse(name).name) or Asked.parse(name).name == asked.name:
                yield f"Task {task.id} suggested {name}, which was not tried: {reason}"


def constraints(state: State, asked: Asked) -> Iterator[str]:
    """Those in force that mention the setting, also together with others."""
    for motion in state.motions:
        region = motion.event.region
        if motion.status == "accepted" and any(asked.covers_key(state, condition.key) for condition in region):
            yield f"Forbidden where {describe_region(region)}: {motion.event.reason}"


def why_never_offered(state: State, asked: Asked, key: str) -> str:
    """For a setting, or one value, that has no history."""
    original = state.effective({}).get(key)
    if original is not None and asked.value is not None and is_written_as(original, asked.value):
        return "it is the original's own value"
    if state.started.mode != "tune":
        return f"arbor {state.started.mode} tries no changes"
    if restriction := _user_restriction(state, key, True if asked.value is None else asked.value):
        return restriction[1]
    if not state.offers:
        return "no action has been offered in this campaign"
    return "neither the playbook, your knobs nor a specialist offered it. To try it, use knobs or arbor steer --try"


def _changed_values(state: State) -> Iterator[tuple[str, Value]]:
    configurations = [
        *(trial.settings for trial in state.trials),
        *(node.settings for node in state.nodes),
        *(action.settings for action in state.actions),
        *(request.settings for request in tries(state)),
    ]
    for settings in configurations:
        yield from state.changes(settings).items()


def _skips(state: State) -> dict[tuple[str, Value | None], str]:
    if state.survey is None or state.started.mode != "tune":
        return {}
    return {(skip.key, skip.value): f"it {skip.reason}" for skip in skipped_actions(state) if skip.rule != "in_force"}


def _history(state: State, key: str, value: Value | None, skip: str) -> History:
    if value is None:
        return History(key, value, "skipped", skip, "", None, [], [])
    nodes = [node for node in state.nodes if _has(node.settings, key, value)]
    launches = [trial for trial in state.trials if trial.measurement and _has(trial.settings, key, value)]
    lessons = (*summary.effects(state), *summary.lessons(state))
    lesson = next((lesson for lesson in lessons if _has({lesson.key: lesson.value}, key, value)), None)
    outcome, reason = (
        _kept(state, key, value)
        or _user_restriction(state, key, value)
        or _refused(state, key, value, lesson)
        or _launched(state, key, nodes, launches, lesson)
        or _not_launched(state, key, value, skip)
    )
    idea = _idea(state, key, value)
    has_effect = lesson and lesson.kind in _ESTIMATES and lesson.low is not None and not summary.ratios_mislead(state)
    return History(key, value, outcome, reason, idea, lesson if has_effect else None, nodes, launches)


def _idea(state: State, key: str, value: Value) -> str:
    offers = [action for action in state.actions if _has(action.settings, key, value)]
    if own := [action for action in offers if action.key == key]:
        return own[0].why
    others = dict.fromkeys(describe({action.key: action.value}) for action in offers)
    return f"It goes with {' or '.join(others)}." if others else ""


def _has(settings: Settings, key: str, value: Value) -> bool:
    return key in settings and same_value(settings[key], value)


def _kept(state: State, key: str, value: Value) -> Verdict | None:
    if _has(state.nodes[summary.best_node(state)].settings, key, value):
        return "kept", "it is in the result" if state.result else "it is in the best command so far"
    if loads := [segment.label for segment in frontier.segments(state) if _has(segment.settings, key, value)]:
        return "kept", f"it is in the command for {' and '.join(loads)}"
    if state.result and _has(state.nodes[state.baseline].settings, key, value):
        return "left_out", f"it was kept during the search, but is not in the result. {state.result.message}".strip()
    return None


def _user_restriction(state: State, key: str, value: Value) -> Verdict | None:
    if state.is_banned(key, value):
        return "banned", "you banned it with arbor steer"
    if state.is_frozen(key, value):
        return "skipped", "goal.frozen covers it"
    return None


def _refused(state: State, key: str, value: Value, lesson: Lesson | None) -> Verdict | None:
    """A failed launch alone refuses nothing: another of its settings may be at fault."""
    if motion := state.forbidding_motion({key: value}):
        return "refused", motion.event.reason
    if lesson and lesson.kind in ("crash", "harm"):
        return "refused", lesson.reason
    return None


def _launched(
    state: State, key: str, nodes: Sequence[Node], launches: Sequence[Trial], lesson: Lesson | None
) -> Verdict | None:
    if not state.result and any(node.outcome == "open" for node in nodes):
        return "open", "a node with it is still being judged"
    if not launches:
        return None
    evidence = [trial for trial in launches if trial.is_evidence]
    if not evidence:
        return "left_out", "no launch with it gave a measurement that counts"
    if all(trial.blames_change for trial in evidence):
        if alone := [trial for trial in evidence if len(state.changes(trial.settings)) == 1]:
            return "refused", alone[-1].problem_text
        return "left_out", "every launch with it failed, though another of their settings may be at fault"
    best = state.nodes[summary.best_node(state)].settings
    if key in best:
        return "left_out", f"{describe({key: best[key]})} was kept instead"
    return "left_out", _ESTIMATES[lesson.kind] if lesson else "no command with it was proved to be better"


def _not_launched(state: State, key: str, value: Value, skip: str) -> Verdict:
    if requests := [request for request in tries(state) if _has(request.settings, key, value)]:
        return "untried", wording.with_reason("you asked to try it, and it was not launched", requests[-1].obstacle)
    offers = [action.settings for action in state.actions if _has(action.settings, key, value)]
    if skip and not offers:
        return "skipped", skip
    restrictions = Restrictions(state)
    violations = [restrictions.violations(settings) for settings in offers or [{key: value}]]
    if all(violations):
        return "skipped", f"it {violations[0][0].reason}. {violations[0][0].remedy}".rstrip(". ")
    if state.result is None:
        return "untried", "the search has not chosen it yet"
    return "untried", f"the campaign ended first, since {ending.stop_cause(state)}"
