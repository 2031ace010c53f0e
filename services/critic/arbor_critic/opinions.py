"""Claude as Critic. It can add a doubt or an explanation, never lift one, and counts only if what it cites is real."""

from pydantic import BaseModel, Field

from arbor_common.claude.client import Claude, NoAnswer, Recorder, available
from arbor_common.claude.prompts import render
from arbor_critic.guardrails.patches import changed_lines, objection
from arbor_schemas.causes import Cause, Opinion
from arbor_schemas.events import ActionsOffered, CheckRequested, Event, PatchReviewed, TrialReviewed
from arbor_schemas.settings import describe, number
from arbor_schemas.state import State
from arbor_schemas.tasks import Task
from arbor_schemas.views.briefs import brief

_SECONDS = 120
_LOG_ENDS = 12_000  # characters from each
_SHORTEST_QUOTE = 8


class Gaming(BaseModel):
    games: bool
    line: str = Field(description="If it does: one changed line that shows it, copied exactly")
    reason: str


class Explanation(BaseModel):
    cause: Cause
    reason: str
    line: str = Field(description="The line of the log that shows the cause, copied exactly")
    trials: list[int] = Field(description="The trials that this rests on, the failed one included")
    retry_key: str = Field(description="A numeric setting of the failed trial that is worth another value, or empty")
    retry_value: str
    wants_telemetry: bool = Field(description="To have the trial launched again, for fresh readings of the host")


async def review_patch(state: State, task: Task, patch: str, recorder: Recorder) -> PatchReviewed:
    reason, model = objection(patch), state.spec.models.critic
    if reason is None and available(state, model):
        prompt = render(__package__, "patch", brief=brief(state, task), summary=task.finished, patch=patch)
        try:
            answer = await Claude(model, recorder, "patch review", _SECONDS).ask(
                render(__package__, "system"), prompt, Gaming
            )
        except NoAnswer:
            return PatchReviewed(task=task.id)
        if answer.games and _quotes(answer.line.lstrip("+-"), changed_lines(patch)):
            reason = f"{answer.reason[:500]} ({answer.line.strip()[:200]})"
    return PatchReviewed(task=task.id, objection=reason or "")


async def explain(state: State, events: list[Event], log: str, recorder: Recorder) -> list[Event]:
    """`events` end in a verdict. Where its cause is unknown, they come back with the model's view added."""
    verdict, model = events[-1], state.spec.models.critic
    if not (isinstance(verdict, TrialReviewed) and verdict.diagnosis and verdict.diagnosis.cause == "unknown"):
        return events
    if not available(state, model):
        return events
    try:
        claude, prompt = Claude(model, recorder, "diagnosis", _SECONDS), _failure(state, verdict.trial, log)
        answer = await claude.ask(render(__package__, "system"), prompt, Explanation)
    except NoAnswer:
        return events
    real = verdict.trial in answer.trials and all(0 <= n < len(state.trials) for n in answer.trials)
    if not real or not _quotes(answer.line, log.splitlines()):
        return events
    opinion = Opinion(
        cause=answer.cause, evidence=(answer.line[:400],), reason=answer.reason[:500], trials=tuple(answer.trials[:20])
    )
    follow_ups = _follow_ups(state, verdict.trial, answer, taken={type(event) for event in events})
    return [*events[:-1], *follow_ups, verdict.model_copy(update={"opinion": opinion})]


def _failure(state: State, number: int, log: str) -> str:
    measurement = state.trials[number].measurement
    assert measurement is not None
    history = (
        f"trial {t.id}: {describe(t.settings) or 'original'}: {t.verdict or 'this failure'}" for t in state.trials[-30:]
    )
    ends = log if len(log) <= 2 * _LOG_ENDS else f"{log[:_LOG_ENDS]}\n[left out]\n{log[-_LOG_ENDS:]}"
    seen = {"failure": measurement.failure, "telemetry": measurement.telemetry, "history": "\n".join(history)}
    return render(__package__, "failure", trial=number, log=ends, **seen)


def _follow_ups(state: State, failed: int, answer: Explanation, taken: set[type[Event]]) -> list[Event]:
    trial, source, events = state.trials[failed], f"model's review of trial {failed}", list[Event]()
    tried = next((a for a in state.actions if (a.key, a.value) == (answer.retry_key, trial.settings.get(a.key))), None)
    if tried and number(answer.retry_value) is not None and all(offer.source != source for offer in state.offers):
        refined = tried.model_copy(update={"value": answer.retry_value.strip(), "why": answer.reason[:300]})
        events.append(ActionsOffered(source=source, epoch=state.epoch, actions=(refined,)))
    again = trial.order.purpose == "check" or CheckRequested in taken or any(c.trial == failed for c in state.checks)
    if answer.wants_telemetry and not again:
        reason = f"the model wants fresh telemetry of trial {failed}"
        events.append(CheckRequested(check=len(state.checks), trial=failed, without=(), reason=reason))
    return events


def _quotes(quote: str, lines: list[str]) -> bool:
    return len(quote.strip()) >= _SHORTEST_QUOTE and any(quote.strip() in line for line in lines)
