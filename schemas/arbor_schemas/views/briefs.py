"""What a specialist is told of its task. It follows from the log, so it can be rebuilt at any time."""

from pydantic import Field

from arbor_schemas import build_commands
from arbor_schemas.actions import Domain
from arbor_schemas.analysis.evidence import pooled_noise
from arbor_schemas.analysis.patches import setback
from arbor_schemas.model import Model
from arbor_schemas.profiles import Profile
from arbor_schemas.secrets import holds_secret
from arbor_schemas.settings import BUILD, ENV, Settings, describe, describe_region
from arbor_schemas.spec import Goal, Workload
from arbor_schemas.state import Node, State, Trial
from arbor_schemas.survey import Hardware, ModelShape
from arbor_schemas.tasks import Task
from arbor_schemas.views.summary import best_command

_MAX_ITEMS = 30  # in each list, to keep a prompt short


class Situation(Model):
    """The campaign so far, as a language model or a specialist needs to know it."""

    engine: str
    version: str
    model: str
    hardware: Hardware
    workload: Workload
    objective: Goal
    command: tuple[str, ...]
    settings: Settings  # what has been kept so far
    profile: Profile | None
    constraints: tuple[str, ...]
    attempts: tuple[str, ...]  # in the search, and by specialists
    findings: tuple[str, ...]  # of other specialists
    lessons: tuple[str, ...]  # of similar campaigns
    model_shape: ModelShape = ModelShape()
    warnings: tuple[str, ...] = ()  # from the server's log
    environment: dict[str, str] = Field(default_factory=dict)  # the variables that tune the server; no secrets
    build: tuple[tuple[str, ...], ...] = ()  # the commands that build the source, with the options kept so far
    build_options: Settings = Field(default_factory=dict)  # those in force, as `build:NAME`
    noise: float | None = None  # the relative standard deviation of the goal's metric between launches
    frozen: tuple[str, ...] = ()
    patchable: bool = False  # whether a patch can be taken
    kept_since_profile: tuple[str, ...] = ()  # the settings that the profile lacks, if it is an earlier baseline's


class Retry(Model):
    """The earlier task that this one takes up."""

    task: int
    reason: str  # why it came to nothing, with any settings that were rejected
    summary: str = ""  # its author's own
    rejected: dict[str, str] = Field(default_factory=dict)  # its settings that were not tried, each with the reason
    has_edits: bool = False  # whether the source starts with its edits


class TaskBrief(Situation):
    """The situation, and the task that a specialist has been given in it."""

    campaign: str
    task: int
    domain: Domain
    goal: str
    seconds: float
    retry: Retry | None = None


def situation(state: State) -> Situation:
    survey = state.survey
    assert survey is not None
    ended_tasks = [f"task {task.id}: {task.status_text}" for task in state.tasks[-_MAX_ITEMS:] if not task.open]
    findings = [f"task {task.id}: {finding}" for task in state.tasks for finding in task.findings]
    forbidden = [motion.event.region for motion in state.motions if motion.status == "accepted"]
    priors = state.recalled.priors if state.recalled else ()
    settings = state.nodes[state.baseline].settings
    in_force = state.effective(settings)
    noise = pooled_noise(state)
    profiled = _profiled_trial(state)
    return Situation(
        engine=survey.engine,
        version=survey.version,
        model=survey.model or _listed_model(state),
        hardware=survey.hardware,
        workload=state.spec.workload,
        objective=state.spec.goal,
        command=best_command(state).words,
        settings=settings,
        profile=state.profile(state.baseline),
        constraints=tuple(f"not {describe_region(region)}" for region in forbidden),
        attempts=(*_kept(state), *_not_kept(state)[-_MAX_ITEMS:], *ended_tasks),
        findings=tuple(findings[-_MAX_ITEMS:]),
        lessons=tuple(prior.lesson for prior in priors[:_MAX_ITEMS]),
        model_shape=survey.model_shape,
        warnings=profiled.measurement.warnings if profiled and profiled.measurement else (),
        environment=_environment(state, in_force),
        build=tuple(map(tuple, build_commands.commands(state.spec.serve, settings))),
        build_options={key: value for key, value in in_force.items() if key.startswith(BUILD)},
        noise=noise.standard_deviation if noise.degrees_of_freedom else None,
        patchable=state.patchable,
        frozen=(*state.spec.goal.frozen, *state.bans),
        kept_since_profile=_differing_keys(profiled.settings, settings) if profiled else (),
    )


def brief(state: State, task: Task) -> TaskBrief:
    assignment = task.opened.model_dump(include={"task", "domain", "goal", "seconds"})
    retry = None if task.opened.retries is None else _retry(state, state.tasks[task.opened.retries])
    return TaskBrief(**dict(situation(state)), **assignment, campaign=state.id, retry=retry)


def _retry(state: State, earlier: Task) -> Retry:
    finished = earlier.finished
    return Retry(
        task=earlier.id,
        reason=setback(state, earlier) or earlier.status_text,
        summary=finished.summary if finished else "",
        rejected=finished.rejected if finished else {},
        has_edits=earlier.edits is not None,
    )


def _kept(state: State) -> list[str]:
    """Each setting of the baseline, under the first keep that had it."""
    unlisted = state.nodes[state.baseline].settings
    lines = []
    for node in (state.nodes[keep] for keep in state.keeps):
        if added := {key: value for key, value in node.settings.items() if unlisted.get(key) == value}:
            lines.append(f"{describe(added)}: kept, {node.reason}")
        unlisted = _beyond(unlisted, added)
    return lines


def _not_kept(state: State) -> list[str]:
    """What each launch added to today's baseline. Many nodes can hold one change, and the latest speaks for it."""
    baseline = state.nodes[state.baseline].settings
    launched = {trial.order.node for trial in state.trials if trial.measurement}
    lines = {}
    for node in state.nodes:
        if node.id in launched and (change := _beyond(node.settings, baseline)):
            lines[frozenset(change.items())] = f"{describe(change)}: {_fate(node)}"
    return list(lines.values())


def _fate(node: Node) -> str:
    if node.outcome == "open":
        return "open, not decided yet"
    if node.outcome == "kept":
        return "replaced by a later change"
    return f"{node.outcome}, {node.reason}"


def _beyond(settings: Settings, base: Settings) -> Settings:
    return {key: value for key, value in settings.items() if base.get(key) != value}


def _differing_keys(one: Settings, other: Settings) -> tuple[str, ...]:
    return tuple(key for key in one | other if one.get(key) != other.get(key))


def _profiled_trial(state: State) -> Trial | None:
    """The launch that the baseline's profile comes from."""
    profile = state.profile(state.baseline)
    if profile is None:
        return None
    return next(trial for trial in state.trials if trial.measurement and trial.measurement.profile is profile)


def _listed_model(state: State) -> str:
    names = (trial.measurement.listed_model for trial in state.trials if trial.measurement)
    return next(filter(None, names), "")


def _environment(state: State, in_force: Settings) -> dict[str, str]:
    tuning = {key.removeprefix(ENV): str(value) for key, value in in_force.items() if key.startswith(ENV)}
    variables = {**state.spec.serve.env, **tuning}
    return {name: value for name, value in variables.items() if not holds_secret(name, value)}
