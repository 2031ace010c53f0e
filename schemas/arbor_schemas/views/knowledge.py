"""The knowledge base: a view of each campaign's log, and how alike two campaigns are."""

import math
from collections.abc import Iterator
from pathlib import PurePath
from statistics import fmean
from typing import Literal

from pydantic import Field

from arbor_schemas.analysis import faults
from arbor_schemas.analysis.evidence import calibrations, log_score, measured
from arbor_schemas.lessons import Lesson, Observation
from arbor_schemas.model import Model
from arbor_schemas.settings import PATCH, Change, Settings
from arbor_schemas.state import Outcome, State
from arbor_schemas.views.summary import lessons, node_rows


class Context(Model):
    engine: str
    version: str = ""
    model: str = ""
    family: str = ""
    device: str = "cpu"
    hardware: str = ""
    devices: int = 1
    metric: str = "throughput"
    input_tokens: float = Field(default=1, gt=0)
    output_tokens: float = Field(default=1, gt=0)
    load: float = Field(default=1, gt=0)  # the concurrency, or the rate


class Attempt(Model):
    change: Change
    outcome: Outcome
    ratio: float | None = Field(default=None, gt=0)  # against its parent, by screening
    reason: str = ""


class Experience(Model):
    campaign: str
    context: Context
    attempts: tuple[Attempt, ...] = ()
    lessons: tuple[Lesson, ...] = ()  # distilled as it closed
    observations: tuple[Observation, ...] = ()  # as changes to its original
    original: Settings = Field(default_factory=dict)  # its own values of the settings in those


class Knowledge(Model):
    """Also the form in which it is exported."""

    format: Literal[1]
    experiences: tuple[Experience, ...]


def context(state: State) -> Context:
    survey, workload = state.survey, state.spec.workload
    assert survey is not None
    # A custom server has only its command to be known by.
    program = " ".join(PurePath(word).name for word in state.spec.serve.command[:3] if not word.startswith("-"))
    return Context(
        engine=f"custom: {program}" if survey.engine == "custom" else survey.engine,
        version=survey.version,
        model=survey.model,
        family=str(survey.facts.get("architecture", "")),
        device=survey.hardware.kind,
        hardware=survey.hardware.name,
        devices=survey.hardware.devices,
        metric=state.spec.goal.metric,
        input_tokens=sum(workload.input_tokens) / 2,
        output_tokens=sum(workload.output_tokens) / 2,
        load=workload.concurrency or workload.rate or 1,
    )


def experience(state: State) -> Experience | None:
    rows, attempts = node_rows(state), []
    for row in rows:
        if row["change"] and row["parent"] is not None and row["launches"]:
            own, parent = row["ratio"], rows[row["parent"]]["ratio"]
            ratio = own / parent if own and parent else None
            attempts.append(Attempt(change=row["change"], outcome=row["outcome"], ratio=ratio, reason=row["reason"]))
    if not attempts:
        return None
    observations = tuple(_observations(state))
    changed = {key for seen in observations for key in seen.settings}
    return Experience(
        campaign=state.id,
        context=context(state),
        attempts=tuple(attempts),
        lessons=tuple(lessons(state)),
        observations=observations,
        original={key: value for key, value in state.effective({}).items() if key in changed},
    )


def _observations(state: State) -> Iterator[Observation]:
    """A patch means nothing in another campaign, so launches with one are left out."""
    original, excused = calibrations(state), faults.excused(state)
    level = fmean([log_score(state, trial) for trial in original] or [0])
    for trial in state.trials if original else ():
        inert = trial.review and trial.review.inert
        if inert or trial.id in excused or any(key.startswith(PATCH) for key in trial.settings):
            continue
        if measured(trial):
            yield Observation(settings=trial.settings, gain=round(log_score(state, trial) - level, 4))
        elif faults.blamed(state, trial):
            yield Observation(settings=trial.settings, outcome="crashed" if trial.verdict == "crashed" else "harmful")


def similarity(here: Context, there: Context) -> float:
    """From 1 for the same setting to 0 for another engine, whose flags mean something else."""
    kin = bool(here.family) and here.family == there.family
    sizes = ((getattr(here, name), getattr(there, name)) for name in ("input_tokens", "output_tokens", "load"))
    factors = (
        here.engine == there.engine,
        1 if here.version == there.version else 0.8,
        1 if here.model == there.model else 0.75 if kin else 0.55,
        1 if here.hardware == there.hardware else 0.6 if here.device == there.device else 0.25,
        1 if here.devices == there.devices else 0.7,
        1 if here.metric == there.metric else 0.5,
        max(0.5, 0.9 ** sum(abs(math.log2(one / other)) for one, other in sizes)),
    )
    return math.prod(factors)
