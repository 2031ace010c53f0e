"""The knowledge base: a view of each campaign's log, and how alike two campaigns are."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from statistics import fmean
from typing import Literal

from pydantic import Field

from arbor_schemas.actions import Domain
from arbor_schemas.analysis import faults
from arbor_schemas.analysis.evidence import calibrations, is_sound_measurement, log_score
from arbor_schemas.lessons import Lesson, Observation
from arbor_schemas.microbench import Microbench
from arbor_schemas.model import Model
from arbor_schemas.settings import PATCH, Change, Settings
from arbor_schemas.state import Outcome, State
from arbor_schemas.tasks import Task
from arbor_schemas.views.summary import best_node, lessons, node_rows

MAX_SOURCES = 5  # campaigns that the Orchestrator recalls: the most similar, and among equals the latest

KNOWLEDGE = "knowledge"  # the name of the specialist that hands in remembered patches, and the source of its offer


class Context(Model):
    """What a campaign ran on. It decides how far its lessons carry over to another campaign."""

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
    """One node that was launched."""

    change: Change
    outcome: Outcome
    ratio: float | None = Field(default=None, gt=0)  # against its parent, by screening
    reason: str = ""


class KeptPatch(Model):
    """A patch that a campaign handed back, with all that it takes to check it again."""

    title: str = ""
    summary: str = ""
    domain: Domain = "kernel"
    diff: str
    encoding: Literal["utf-8", "latin-1"] = "utf-8"  # latin-1 stands for any other bytes
    settings: Settings = Field(default_factory=dict)  # that it needs
    sign: str = ""
    microbench: Microbench | None = None

    @property
    def data(self) -> bytes:
        return self.diff.encode(self.encoding)


class Experience(Model):
    """One campaign's entry in the knowledge base."""

    campaign: str
    context: Context
    attempts: tuple[Attempt, ...] = ()
    lessons: tuple[Lesson, ...] = ()  # recorded when the campaign ended
    observations: tuple[Observation, ...] = ()  # their settings are changes to the campaign's original
    original: Settings = Field(default_factory=dict)  # the original's values of the observed settings
    patches: tuple[KeptPatch, ...] = ()  # in the order in which they apply


class Knowledge(Model):
    """The whole knowledge base, in the form in which it is exported."""

    format: Literal[1]
    experiences: tuple[Experience, ...]


def context(state: State) -> Context:
    survey = state.survey
    workload = state.spec.workload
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
        input_tokens=fmean(workload.input_tokens),
        output_tokens=fmean(workload.output_tokens),
        load=workload.concurrency or workload.rate or 1,
    )


def experience(state: State, artifacts: Mapping[str, bytes] | None = None) -> Experience | None:
    """The campaign's entry. None if it has launched no change, or only measures.

    It has the kept patches whose diffs are in `artifacts`.
    """
    if state.started.mode != "tune":
        return None
    rows = node_rows(state)
    attempts = []
    for row in rows:
        if row["change"] and row["parent"] is not None and row["launches"]:
            parent_ratio = rows[row["parent"]]["ratio"]
            ratio = row["ratio"] / parent_ratio if row["ratio"] and parent_ratio else None
            attempts.append(Attempt(change=row["change"], outcome=row["outcome"], ratio=ratio, reason=row["reason"]))
    if not attempts:
        return None
    observations = tuple(_observations(state))
    changed = {key for observation in observations for key in observation.settings}
    return Experience(
        campaign=state.id,
        context=context(state),
        attempts=tuple(attempts),
        lessons=tuple(lessons(state)),
        observations=observations,
        original={key: value for key, value in state.effective({}).items() if key in changed},
        patches=tuple(_kept_patches(state, artifacts or {})),
    )


def kept_tasks(state: State) -> list[Task]:
    """The tasks whose patches are in the result, or in the baseline until there is one."""
    settings = state.nodes[best_node(state)].settings
    return [task for task in state.tasks if task.patch and task.key in settings]


def _kept_patches(state: State, artifacts: Mapping[str, bytes]) -> Iterator[KeptPatch]:
    for task in kept_tasks(state):
        assert task.finished and task.patch
        if task.patch not in artifacts:
            continue
        data = artifacts[task.patch]
        encoding: Literal["utf-8", "latin-1"] = "utf-8" if data.decode(errors="replace").encode() == data else "latin-1"
        microbench = artifacts.get(task.finished.microbench or "")
        yield KeptPatch(
            title=task.finished.title,
            summary=task.finished.summary,
            domain=task.opened.domain,
            diff=data.decode(encoding),
            encoding=encoding,
            settings=task.finished.settings,
            sign=task.finished.sign,
            microbench=Microbench.model_validate_json(microbench) if microbench else None,
        )


def remembered_patches(state: State, experiences: Sequence[Experience]) -> dict[str, KeptPatch]:
    """The patches that were kept on this engine, the latest campaign's first, each by the goal of its task."""
    engine = context(state).engine
    by_goal = {}
    seen = set()
    for earlier in reversed(experiences):
        for number, patch in enumerate(earlier.patches, 1):
            if earlier.context.engine == engine and _edited_lines(patch) not in seen:
                seen.add(_edited_lines(patch))
                by_goal[f"Try again patch {number} of campaign {earlier.campaign[:64]}: {patch.title[:200]}"] = patch
    return by_goal


def _edited_lines(patch: KeptPatch) -> tuple[str, ...]:
    """The same for a patch that was kept again on another version, at other line numbers."""
    return tuple(line for line in patch.diff.splitlines() if line.startswith(("+", "-")))


def _observations(state: State) -> Iterator[Observation]:
    original = calibrations(state)
    if not original:
        return
    original_score = fmean(log_score(state, trial) for trial in original)
    host_crashes = faults.crashes_caused_by_host(state)
    for trial in state.trials:
        has_inert_setting = trial.review and trial.review.inert
        has_patch = any(key.startswith(PATCH) for key in trial.settings)  # meaningless in another campaign
        if has_inert_setting or has_patch or trial.id in host_crashes:
            continue
        if is_sound_measurement(trial):
            yield Observation(settings=trial.settings, gain=round(log_score(state, trial) - original_score, 4))
        elif faults.is_still_blamed(state, trial):
            yield Observation(settings=trial.settings, outcome="crashed" if trial.verdict == "crashed" else "harmful")


def similarity(here: Context, there: Context) -> float:
    """From 1 for the same context to 0 for another engine, whose flags mean something else."""
    if here.engine != there.engine:
        return 0
    factors = (
        1 if here.version == there.version else 0.8,
        _model_similarity(here, there),
        _hardware_similarity(here, there),
        1 if here.devices == there.devices else 0.7,
        1 if here.metric == there.metric else 0.5,
        _workload_similarity(here, there),
    )
    return math.prod(factors)


def _model_similarity(here: Context, there: Context) -> float:
    if here.model == there.model:
        return 1
    return 0.75 if here.family and here.family == there.family else 0.55


def _hardware_similarity(here: Context, there: Context) -> float:
    if here.hardware == there.hardware:
        return 1
    return 0.6 if here.device == there.device else 0.25


def _workload_similarity(here: Context, there: Context) -> float:
    """Falls by a tenth for each doubling or halving of a length or of the load."""
    ratios = here.input_tokens / there.input_tokens, here.output_tokens / there.output_tokens, here.load / there.load
    doublings = sum(abs(math.log2(ratio)) for ratio in ratios)
    return max(0.5, 0.9**doublings)
