"""What the playbook specialist says: the actions for each baseline, and the change for each brief."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from arbor_schemas.actions import Action
from arbor_schemas.events import ActionsOffered, ChangeBuilt
from arbor_schemas.settings import Value, difference, meaning
from arbor_schemas.spec import Workload
from arbor_schemas.state import State
from arbor_schemas.survey import Survey
from arbor_specialists import playbook

SOURCE = "playbook"
_KNOB_RISK = 0.03  # that one of a listed knob's values crashes, and that one does harm
_LEAST_RISK = 0.001  # of one value


def offers(state: State) -> list[ActionsOffered]:
    survey = state.survey
    if survey is None or any((offer.source, offer.epoch) == (SOURCE, state.epoch) for offer in state.offers):
        return []
    booked = _booked(state, survey, state.spec.workload)
    known = {(action.key, action.value) for action in booked}
    listed = {(action.key, action.value) for action in _knobs(state, survey)}  # these are tried whatever the profile
    booked = [a.model_copy(update={"opens_at": 0}) if (a.key, a.value) in listed else a for a in booked]
    own = [action for action in _knobs(state, survey) if (action.key, action.value) not in known]
    actions = tuple(action for action in booked + own if _possible(state, action))
    notes = [*_left_alone(state, survey), *_strays(state, booked + own)]
    if not actions:
        notes.insert(0, "There is nothing to try: list this server's options under `knobs`.")
    return [ActionsOffered(source=SOURCE, epoch=state.epoch, actions=actions, notes=tuple(notes))]


def _booked(state: State, survey: Survey, workload: Workload) -> list[Action]:
    return playbook.chained(playbook.load(survey.engine), survey, workload, state.nodes[state.baseline].settings)


def _left_alone(state: State, survey: Survey) -> Iterator[str]:
    if note := survey.facts.get("note"):
        yield str(note)
    workload = state.spec.workload
    with_dataset = _booked(state, survey, workload.model_copy(update={"dataset": "any"}))
    if len(with_dataset) > len(_booked(state, survey, workload)):
        yield (
            "Prefix caching and speculation are left alone, since what they gain depends on the prompts, and "
            "generated ones would misjudge it. Give your own as `workload.dataset` to have them tuned."
        )


def _strays(state: State, actions: list[Action]) -> Iterator[str]:
    """A misspelt name in `goal.frozen` would leave the setting that was meant free to change."""
    assert state.survey
    known = {name for flag in state.survey.flags for name in flag.names}
    known |= {*state.survey.settings, *(key for action in actions for key in action.settings)}
    for name in state.spec.goal.frozen:
        if state.survey.canonical(name) not in known:
            guess = "".join(f"; did you mean {near}?" for near in get_close_matches(name, sorted(known), n=1))
            yield f"goal.frozen names {name}, which matches no flag, knob or variable{guess}"


def _knobs(state: State, survey: Survey) -> list[Action]:
    """The user's own knobs. Nothing is known of them, so each is its own category."""
    actions = []
    for knob in state.spec.knobs:
        key, values = survey.canonical(knob.key), _distinct(knob.values)
        risk = max(round(_KNOB_RISK / max(2, len(values)), 3), _LEAST_RISK)
        actions += [Action(key=key, value=v, category=key, crash_risk=risk, accuracy_risk=risk) for v in values]
    return actions


def _distinct(values: Sequence[Value]) -> list[Value]:
    """The first spelling of each, as of 2 and 2.0."""
    spellings: dict[object, Value] = {}
    for value in values:
        spellings.setdefault(meaning(value), value)
    return list(spellings.values())


def _possible(state: State, action: Action) -> bool:
    changes = state.changes(action.settings)
    return action.key in changes and not any(map(state.frozen, changes))


def build(state: State, work: str) -> ChangeBuilt:
    node = state.nodes[int(work.removeprefix("node/"))]
    assert node.opened is not None
    wanted = node.opened.brief.applied_to(node.settings)
    return ChangeBuilt(node=node.id, change=difference(node.settings, state.changes(wanted)))
