"""The playbook specialist's decisions: the actions to offer for each baseline, and the change for each node's brief."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from arbor_schemas.actions import Action
from arbor_schemas.analysis.accuracy import can_detect_damage
from arbor_schemas.events import ActionsOffered, ChangeBuilt
from arbor_schemas.settings import Value, describe, difference, normalized_value
from arbor_schemas.spec import Accuracy, Workload
from arbor_schemas.state import State
from arbor_schemas.survey import Survey
from arbor_specialists import playbook
from arbor_specialists.playbook import Skip, restricted

SOURCE = "playbook"
_ACCURACY_SOURCE = "accuracy"
_KNOB_RISK = 0.03  # that one of a listed knob's values crashes, and likewise that one harms accuracy
_MIN_VALUE_RISK = 0.001


def pending_offers(state: State) -> list[ActionsOffered]:
    """One offer for each baseline: the playbook's actions, and the values of the user's own knobs."""
    if state.survey is None or state.started.mode != "tune" or playbook.awaits_loads(state):
        return []
    if state.has_offered(SOURCE):
        return _offer_note_on_accuracy(state)
    return [playbook_offer(state)]


def playbook_offer(state: State) -> ActionsOffered:
    survey = state.survey
    assert survey
    actions, skipped = _split(state, _candidates(state, survey))
    notes = [*warnings(state), *_notes_on_what_is_not_tuned(state, survey), *restricted.notes(skipped)]
    if not actions and (state.patchable or state.specialists):
        notes.insert(0, "Only specialists can find a change here; to try options too, list them under `knobs`.")
    elif not actions:
        notes.insert(0, "There is nothing to try: list this server's options under `knobs`.")
    return ActionsOffered(source=SOURCE, epoch=state.epoch, actions=tuple(actions), notes=tuple(notes))


def warnings(state: State) -> Iterator[str]:
    """What the survey had to guess, and the frozen names that freeze nothing."""
    survey = state.survey
    assert survey
    if note := survey.facts.get("note"):
        yield str(note)
    yield from _notes_on_unknown_frozen_names(state, survey, _candidates(state, survey))


def skipped_actions(state: State) -> list[Skip]:
    """Each value of the playbook or of a knob that is not offered, once, with the reason that is nearest to hand."""
    survey = state.survey
    assert survey
    candidates = _candidates(state, survey)
    offered, broken = _split(state, candidates)
    kept = state.nodes[state.baseline].settings
    entries = playbook.load(survey.engine)
    unmet = playbook.inapplicable(entries, _with_goal_facts(state, survey), state.spec.workload, kept)
    others = [*_disallowed(state, candidates), *sorted(unmet, key=lambda skip: skip.rule == "condition")]
    others = [_in_force(skip.key, skip.value) if _changes_nothing(state, skip) else skip for skip in others]

    by_setting: dict[tuple[str, Value | None], Skip] = {}
    for action, violation in broken:
        reason = f"{violation.reason}. {violation.remedy}".rstrip(". ")
        by_setting.setdefault((action.key, action.value), Skip(action.key, action.value, violation.rule, reason))
    reachable = {setting for action in offered for setting in action.settings.items()}
    tuned_keys = {key for key, _ in (*reachable, *by_setting)}
    for skip in others:
        says_nothing = skip.value is None and skip.key in tuned_keys and skip.rule == "condition"
        if (skip.key, skip.value) not in reachable and not says_nothing:
            by_setting.setdefault((skip.key, skip.value), skip)
    return list(by_setting.values())


def build_change(state: State, work: str) -> ChangeBuilt:
    """The change that a node's brief asks for. `work` is `node/NUMBER`."""
    node = state.nodes[int(work.removeprefix("node/"))]
    assert node.opened is not None
    wanted = node.opened.brief.applied_to(node.settings)
    return ChangeBuilt(node=node.id, change=difference(node.settings, state.changes(wanted)))


def _offer_note_on_accuracy(state: State) -> list[ActionsOffered]:
    """Only calibration shows that accuracy cannot be checked, so this note follows the first offer."""
    if state.result or any(offer.source == _ACCURACY_SOURCE for offer in state.offers) or can_detect_damage(state):
        return []
    note = (
        "Accuracy cannot be checked, since the original's own answers vary too much, so no lossy change and no patch "
        "is tried. To allow them, give goal.accuracy a dataset or a command that scores the answers."
    )
    return [ActionsOffered(source=_ACCURACY_SOURCE, epoch=state.epoch, actions=(), notes=(note,))]


def _candidates(state: State, survey: Survey) -> list[Action]:
    return _merge(_playbook_actions(state, survey, state.spec.workload), _knob_actions(state, survey))


def _playbook_actions(state: State, survey: Survey, workload: Workload) -> list[Action]:
    kept = state.nodes[state.baseline].settings
    entries = playbook.load(survey.engine)
    return playbook.actions_with_follow_ups(entries, _with_goal_facts(state, survey), workload, kept)


def _with_goal_facts(state: State, survey: Survey) -> Survey:
    is_strict = state.spec.goal.accuracy.max_kl <= Accuracy().max_kl
    facts = survey.facts | playbook.goal_facts(state) | {"strict_accuracy": is_strict}
    return survey.model_copy(update={"facts": facts})


def _knob_actions(state: State, survey: Survey) -> list[Action]:
    """Nothing is known about the user's own knobs, so each is its own category."""
    actions = []
    for knob in state.spec.knobs:
        key = survey.canonical(knob.key)
        values = _distinct(knob.values)
        risk = max(round(_KNOB_RISK / max(2, len(values)), 3), _MIN_VALUE_RISK)
        for value in values:
            actions.append(Action(key=key, value=value, category=key, crash_risk=risk, accuracy_risk=risk))
    return actions


def _distinct(values: Sequence[Value]) -> list[Value]:
    """Of values that mean the same, such as 2 and 2.0, keeps the first."""
    spellings: dict[object, Value] = {}
    for value in values:
        spellings.setdefault(normalized_value(value), value)
    return list(spellings.values())


def _merge(from_playbook: list[Action], from_knobs: list[Action]) -> list[Action]:
    """A value that is in both keeps the playbook's priors, and is tried whatever the profile shows."""
    in_playbook = {(action.key, action.value) for action in from_playbook}
    in_knobs = {(action.key, action.value) for action in from_knobs}
    merged = []
    for action in from_playbook:
        listed_by_user = (action.key, action.value) in in_knobs
        merged.append(action.model_copy(update={"opens_at": 0}) if listed_by_user else action)
    for action in from_knobs:
        if (action.key, action.value) not in in_playbook:  # another value of a lossy setting is taken to be lossy
            risks = [other.accuracy_risk for other in (action, *from_playbook) if other.key == action.key]
            merged.append(action.model_copy(update={"accuracy_risk": max(risks)}))
    return merged


def _split(state: State, candidates: list[Action]) -> tuple[list[Action], restricted.Skipped]:
    return restricted.split(state, [action for action in candidates if _is_allowed_change(state, action)])


def _is_allowed_change(state: State, action: Action) -> bool:
    return action.key in state.changes(action.settings) and not state.frozen_changes(action.settings)


def _disallowed(state: State, actions: list[Action]) -> Iterator[Skip]:
    for action in actions:
        frozen = state.frozen_changes(action.settings)
        if action.key not in state.changes(action.settings):
            yield _in_force(action.key, action.value)
        elif action.key in frozen:
            cause = "a ban" if state.is_banned(action.key, action.value) else "goal.frozen"
            yield Skip(action.key, action.value, "frozen", f"is ruled out by {cause}")
        elif frozen:
            needed = describe({key: action.settings[key] for key in frozen})
            yield Skip(action.key, action.value, "frozen", f"needs {needed}, which is frozen")


def _changes_nothing(state: State, skip: Skip) -> bool:
    return skip.value is not None and not state.changes({skip.key: skip.value})


def _in_force(key: str, value: Value | None) -> Skip:
    return Skip(key, value, "in_force", "is in force already")


def _notes_on_what_is_not_tuned(state: State, survey: Survey) -> Iterator[str]:
    workload = state.spec.workload
    with_dataset = workload.model_copy(update={"dataset": "any"})
    if len(_playbook_actions(state, survey, with_dataset)) > len(_playbook_actions(state, survey, workload)):
        yield (
            "Prefix caching and speculation are left alone, since what they gain depends on the prompts, and "
            "generated ones would misjudge it. Give your own as `workload.dataset` to have them tuned."
        )


def _notes_on_unknown_frozen_names(state: State, survey: Survey, actions: list[Action]) -> Iterator[str]:
    """A misspelt name in `goal.frozen` would leave the intended setting free to change."""
    known = set(survey.settings)
    known.update(name for flag in survey.flags for name in flag.names)
    known.update(key for action in actions for key in action.settings)
    for item in state.spec.goal.frozen:
        name = item.partition("=")[0]
        if survey.canonical(name) in known or survey.flag(name.partition(".")[0].replace("_", "-")):
            continue
        note = f"goal.frozen names {name}, which matches no flag, knob or variable"
        if similar := get_close_matches(name, sorted(known), n=1):
            note += f"; did you mean {similar[0]}?"
        yield note
