"""The rows of the views in `views.toml`, without their `campaign`. A column that is left out is NULL."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from arbor_schemas import events as e
from arbor_schemas.lessons import Lesson
from arbor_schemas.settings import describe, describe_region
from arbor_schemas.state import State
from arbor_schemas.views import summary

Row = dict[str, Any]


class Said(NamedTuple):
    """An event that counted."""

    position: int
    time: datetime
    role: str
    author: str
    event: e.Event

    @property
    def row(self) -> Row:
        return {"position": self.position, "time": self.time, "role": self.role, "author": self.author}


def campaigns(state: State) -> Iterator[Row]:
    """As if nothing ran it: the log cannot tell."""
    row, survey = summary.summary(state, None), state.survey
    yield {
        **row,
        "gain": None,
        **_gain(state.result.gain if state.result else None),
        "started": datetime.fromtimestamp(state.started_at, UTC),
        "ended": state.result and datetime.fromtimestamp(state.clock, UTC),
        "message": row["message"] or None,
        "metric": state.spec.goal.metric,
        "best_node": row["best"]["node"],
        "command": row["best"]["command"],
        "env": json.dumps(row["best"]["env"]),
        "engine": survey and survey.engine,
        "engine_version": survey and survey.version,
        "model": survey and survey.model,
        "hardware": survey and survey.hardware.name,
        "untried": json.dumps(row["untried"]),
        "root_key": state.started.root_key,
        "spec": state.spec.model_dump_json(),
    }


def _gain(gain: e.Gain | None) -> Row:
    return {"gain": gain.ratio, "gain_low": gain.low, "gain_high": gain.high} if gain else {}


def nodes(state: State) -> Iterator[Row]:
    for row in summary.node_rows(state):
        change = None if row["change"] is None else json.dumps(row["change"])
        yield {**row, "change": change, "settings": json.dumps(row["settings"])}


def scores(state: State) -> Iterator[Row]:
    for opened in (node.opened for node in state.nodes if node.opened):
        for chosen, scored in (True, opened.scores), (False, opened.rivals):
            yield from (vars(s) | {"node": opened.node, "chosen": chosen, "h": s.h if s.cost else None} for s in scored)


def votes(state: State, history: Sequence[Said]) -> Iterator[Row]:
    for said in history:
        if vote := _vote(state, said.event):
            yield said.row | vote


def _vote(state: State, event: e.Event) -> Row | None:
    match event:
        case e.KeepProposed():
            return _on_proposal(state, event.proposal, "propose", event.trials)
        case e.ResultProposed():
            return _on_proposal(state, event.proposal, "propose", event.trials, event.message)
        case e.ProposalApproved():
            return _on_proposal(state, event.proposal, "approve", event.trials)
        case e.ProposalRefused():
            vote = "retest" if event.retest else "refuse"
            return _on_proposal(state, event.proposal, vote, event.evidence, event.reason)
        case e.MotionRaised():
            return _on_motion(state, event.motion, "raise", event.evidence, event.reason)
        case e.MotionAccepted():
            return _on_motion(state, event.motion, "accept")
        case e.MotionDisputed() | e.MotionWithdrawn():
            vote = "dispute" if isinstance(event, e.MotionDisputed) else "withdraw"
            return _on_motion(state, event.motion, vote, reason=event.reason)
    return None


def _on_proposal(state: State, number: int, vote: str, trials: Sequence[int], reason: str = "") -> Row:
    proposed = state.proposals[number].event
    if isinstance(proposed, e.KeepProposed):
        row = {"subject": "keep", "node": state.comparisons[proposed.comparison].node}
    else:
        row = {"subject": "result", "node": proposed.node}
    return (
        row | _gain(proposed.gain) | {"proposal": number, "vote": vote, "trials": [*trials], "reason": reason or None}
    )


def _on_motion(state: State, number: int, vote: str, trials: Sequence[int] = (), reason: str = "") -> Row:
    row = {"subject": "motion", "motion": number, "node": state.motions[number].event.rollback}
    return row | {"vote": vote, "trials": [*trials], "reason": reason or None}


def constraints(state: State) -> Iterator[Row]:
    for motion in state.motions:
        yield vars(motion.event) | {
            "status": motion.status,
            "region": describe_region(motion.event.region) or None,
            "conditions": json.dumps([condition.model_dump() for condition in motion.event.region]),
            "trials": [*motion.event.evidence],
        }


def model_calls(history: Sequence[Said]) -> Iterator[Row]:
    for said in history:
        if type(said.event) is e.ModelCalled:
            yield said.row | vars(said.event) | {"error": said.event.error or None}


def lessons(state: State) -> Iterator[Row]:
    for lesson in summary.lessons(state):
        yield _effect(lesson) | {"reason": lesson.reason or None}


def effects(state: State) -> Iterator[Row]:
    return map(_effect, summary.effects(state))


def _effect(lesson: Lesson) -> Row:
    ratios = summary.ratios(lesson)
    return {
        "setting": lesson.key,
        "value": json.dumps(lesson.value) if isinstance(lesson.value, bool) else lesson.value,
        "title": describe({lesson.key: lesson.value}),
        "finding": lesson.kind,
        "ratio": ratios["ratio"],
        "ratio_low": ratios["low"],
        "ratio_high": ratios["high"],
    }
