"""Claude as Orchestrator: for each baseline, it proposes actions and composes the specialists' briefs."""

from pydantic import BaseModel, Field

from arbor_common.claude.client import Claude, NoAnswer, Recorder, available
from arbor_common.claude.prompts import render
from arbor_orchestrator.outside import admissible
from arbor_orchestrator.tasks import briefable
from arbor_orchestrator.turn import Turn
from arbor_schemas.actions import Action, Assignment, Domain
from arbor_schemas.events import ActionsOffered
from arbor_schemas.state import State
from arbor_schemas.views.briefs import situation

SOURCE = "model"
_MOST_ACTIONS, _MOST_ASSIGNMENTS = 8, 3
_SECONDS, _SHARE = 180, 0.1  # the devices wait meanwhile: at most this long, and this share of the time left


class Idea(BaseModel):
    key: str = Field(description="A flag in its long form, env:NAME, or build:NAME")
    value: str | bool = Field(description="One word; true or false for a switch")
    domain: Domain
    why: str
    speedup: float = Field(description="Expected end to end, as a fraction")


class Ideas(BaseModel):
    actions: list[Idea]
    assignments: list[Assignment]


def wanted(turn: Turn) -> bool:
    state = turn.state
    asked = any((offer.source, offer.epoch) == (SOURCE, state.epoch) for offer in state.offers)
    over = state.stop or state.paused or state.result or turn.aborted
    return available(state, state.spec.models.orchestrator) and briefable(state) and not asked and not over


async def consult(turn: Turn, recorder: Recorder) -> ActionsOffered:
    state, survey = turn.state, turn.state.survey
    assert survey is not None
    claude = Claude(state.spec.models.orchestrator, recorder, "ideas", min(_SECONDS, _SHARE * turn.seconds_left))
    prompt = render(
        __package__,
        "ideas",
        situation=situation(state),
        offered="\n".join(action.name for action in state.actions),
        flags=" ".join(flag.names[0] for flag in survey.flags),
        patchable=state.patchable,
    )
    try:
        ideas = await claude.ask(render(__package__, "system"), prompt, Ideas)
    except NoAnswer as error:
        return ActionsOffered(
            source=SOURCE, epoch=state.epoch, actions=(), notes=(f"The model gave no ideas: {error}",)
        )
    return _offer(state, ideas)


def _offer(state: State, ideas: Ideas) -> ActionsOffered:
    assert state.survey is not None
    known, actions = {(action.key, action.value) for action in state.actions}, []
    for idea in ideas.actions[:_MOST_ACTIONS]:
        key, speedup = state.survey.canonical(idea.key), min(idea.speedup, 0.5) if idea.speedup > 0 else 0
        if admissible(state, key, idea.value) and (key, idea.value) not in known:
            about = {"category": key, "domain": idea.domain, "why": idea.why[:300], "speedup": speedup}
            actions.append(Action.model_validate({"key": key, "value": idea.value, "crash_risk": 0.1, **about}))
    briefs = tuple(Assignment(domain=a.domain, goal=a.goal[:2000]) for a in ideas.assignments[:_MOST_ASSIGNMENTS])
    return ActionsOffered(source=SOURCE, epoch=state.epoch, actions=tuple(actions), assignments=briefs)
