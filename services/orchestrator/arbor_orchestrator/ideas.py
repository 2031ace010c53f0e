"""Claude as Orchestrator: for each baseline, it proposes actions and writes the specialists' assignments."""

from pydantic import BaseModel, Field

from arbor_common.claude.client import Claude, NoAnswer, Recorder, model_available
from arbor_common.claude.flag_list import describe_build_options, describe_flags
from arbor_common.claude.prompts import render
from arbor_orchestrator.tasks import can_write_brief
from arbor_orchestrator.turn import Turn
from arbor_schemas.actions import Action, Assignment, Domain
from arbor_schemas.analysis.suggestions import canonical, rejection
from arbor_schemas.events import ActionsOffered
from arbor_schemas.settings import Value, describe
from arbor_schemas.state import State
from arbor_schemas.views.briefs import situation

SOURCE = "model"
_MAX_ACTIONS = 8
_MAX_ASSIGNMENTS = 3
_MAX_NOTES = 20
_MAX_SPEEDUP = 0.5
_CRASH_RISK = 0.1

# The devices are idle during the call, so it is kept short.
_MAX_TIMEOUT_SECONDS = 180
_MAX_TIMEOUT_SHARE = 0.1  # of the time left


class Idea(BaseModel):
    key: str = Field(
        description="A flag in its long form, --flag.field for a field of its JSON, env:NAME, or build:NAME"
    )
    value: str | bool = Field(description="True or false for a switch")
    domain: Domain
    why: str
    speedup: float = Field(description="Expected end to end, as a fraction")


class Ideas(BaseModel):
    actions: list[Idea]
    assignments: list[Assignment]


def should_ask_model(turn: Turn) -> bool:
    """Whether to ask the model now. It is asked once for each baseline."""
    state = turn.state
    if state.stop or state.paused or state.result or turn.aborted:
        return False
    already_asked = any(offer.source == SOURCE and offer.epoch == state.epoch for offer in state.offers)
    return model_available(state, state.spec.models.orchestrator) and can_write_brief(state) and not already_asked


async def ask_for_ideas(turn: Turn, recorder: Recorder) -> ActionsOffered:
    state = turn.state
    timeout = min(_MAX_TIMEOUT_SECONDS, _MAX_TIMEOUT_SHARE * turn.seconds_left)
    claude = Claude(state.spec.models.orchestrator, recorder, "ideas", timeout)
    try:
        ideas = await claude.ask(render(__package__, "system"), ideas_prompt(state), Ideas)
    except NoAnswer as error:
        note = f"The model gave no ideas: {error}"
        return ActionsOffered(source=SOURCE, epoch=state.epoch, actions=(), notes=(note,))
    assignments = tuple(
        Assignment(domain=assignment.domain, goal=assignment.goal[:2000])
        for assignment in ideas.assignments[:_MAX_ASSIGNMENTS]
    )
    actions, notes = _new_safe_actions(state, ideas.actions)
    if surplus := len(ideas.assignments) - len(assignments):
        notes.append(f"Only the model's first {_MAX_ASSIGNMENTS} assignments are taken, and {surplus} left out.")
    return ActionsOffered(
        source=SOURCE, epoch=state.epoch, actions=tuple(actions), assignments=assignments, notes=tuple(notes)
    )


def ideas_prompt(state: State) -> str:
    assert state.survey is not None
    in_force = state.effective(state.nodes[state.baseline].settings)
    flags = tuple(flag for flag in state.survey.flags if not _is_wholly_frozen(state, flag.names[0]))
    options = {key: value for key, value in in_force.items() if not _is_wholly_frozen(state, key)}
    return render(
        __package__,
        "ideas",
        situation=situation(state),
        offered="\n".join(action.name for action in state.actions),
        flags=describe_flags(flags, in_force),
        build_options=describe_build_options(options),
        patchable=state.patchable,
    )


def _is_wholly_frozen(state: State, key: str) -> bool:
    """`goal.frozen` can also rule out one value, and then the others are still worth proposing."""
    return state.is_frozen(key, True) and state.is_frozen(key, False)


def _new_safe_actions(state: State, ideas: list[Idea]) -> tuple[list[Action], list[str]]:
    """The actions, and a note on each idea that is left out."""
    assert state.survey is not None
    on_offer = {(action.key, action.value) for action in state.actions}
    actions: list[Action] = []
    notes = []
    for idea in ideas:
        key, value = canonical(state.survey, idea.key, idea.value)
        if (key, value) in on_offer:
            continue
        on_offer.add((key, value))
        reason = rejection(state, key, value)
        if not reason and len(actions) == _MAX_ACTIONS:
            reason = f"only {_MAX_ACTIONS} ideas are taken at a time"
        if reason:
            notes.append(f"The model's idea {describe({key: value})[:200]} is not tried: {reason}.")
        else:
            actions.append(_action(idea, key, value))
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = [f"{len(notes) - _MAX_NOTES} more of the model's ideas are not tried."]
    return actions, notes


def _action(idea: Idea, key: str, value: Value) -> Action:
    return Action(
        key=key,
        value=value,
        category=key,
        domain=idea.domain,
        why=idea.why[:300],
        speedup=min(idea.speedup, _MAX_SPEEDUP) if idea.speedup > 0 else 0,
        crash_risk=_CRASH_RISK,
    )
