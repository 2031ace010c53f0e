"""What a specialist is told of its task. It follows from the log, so it can be rebuilt at any time."""

from arbor_schemas.actions import Domain
from arbor_schemas.model import Model
from arbor_schemas.profiles import Profile
from arbor_schemas.settings import Settings, describe_region
from arbor_schemas.spec import Goal, Workload
from arbor_schemas.state import ROOT, State
from arbor_schemas.survey import Hardware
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


class TaskBrief(Situation):
    """The situation, and the task that a specialist has been given in it."""

    campaign: str
    task: int
    domain: Domain
    goal: str
    seconds: float
    patchable: bool  # whether a patch can be taken


def situation(state: State) -> Situation:
    survey = state.survey
    assert survey is not None
    launched = {trial.order.node for trial in state.trials if trial.measurement} - {ROOT}
    tried = [f"{node.title}: {node.outcome}, {node.reason}" for node in state.nodes if node.id in launched]
    ended_tasks = [f"task {task.id}: {task.status_text}" for task in state.tasks[-_MAX_ITEMS:] if not task.open]
    findings = [f"task {task.id}: {finding}" for task in state.tasks for finding in task.findings]
    forbidden = [motion.event.region for motion in state.motions if motion.status == "accepted"]
    priors = state.recalled.priors if state.recalled else ()
    return Situation(
        engine=survey.engine,
        version=survey.version,
        model=survey.model,
        hardware=survey.hardware,
        workload=state.spec.workload,
        objective=state.spec.goal,
        command=best_command(state).words,
        settings=state.nodes[state.baseline].settings,
        profile=state.profile(state.baseline),
        constraints=tuple(f"not {describe_region(region)}" for region in forbidden),
        attempts=(*tried[-_MAX_ITEMS:], *ended_tasks),
        findings=tuple(findings[-_MAX_ITEMS:]),
        lessons=tuple(prior.lesson for prior in priors[:_MAX_ITEMS]),
    )


def brief(state: State, task: Task) -> TaskBrief:
    assignment = task.opened.model_dump(include={"task", "domain", "goal", "seconds"})
    return TaskBrief(**dict(situation(state)), **assignment, campaign=state.id, patchable=state.patchable)
