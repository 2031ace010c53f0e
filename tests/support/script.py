"""Steps for tests that append the Orchestrator's and the Critic's events themselves."""

from arbor_schemas import events as e
from arbor_schemas.actions import Brief
from arbor_schemas.settings import Condition
from arbor_schemas.spec import Serve
from tests.support.sim import Campaign
from tests.support.world import World

GAIN = e.Gain(ratio=2, low=1.5, high=2.5)


def add_node(campaign, change, parent=None):
    """Opens and builds a node, and returns its number."""
    node = len(campaign.state.nodes)
    parent = campaign.state.baseline if parent is None else parent
    campaign.must("orchestrator", e.NodeOpened(node=node, parent=parent, brief=Brief()))
    campaign.must("specialist", e.WorkClaimed(work=f"node/{node}"), e.ChangeBuilt(node=node, change=change))
    return node


def launch(campaign, node, purpose="screen", verdict="sound", **options):
    """Orders and measures a trial, and returns its number. With no verdict, the review is left to the real Critic."""
    trial = len(campaign.state.trials)
    order = {"seed": trial, "seconds": 600, "probe": True} | options
    campaign.must("orchestrator", e.TrialOrdered(trial=trial, node=node, purpose=purpose, **order))
    campaign.profiler()
    if verdict:
        findings = (e.Finding(rule="test", detail=verdict),) if verdict != "sound" else ()
        campaign.must("critic", e.TrialReviewed(trial=trial, verdict=verdict, findings=findings))
    return trial


def compare(campaign, node, pairs=2):
    """Runs a confirmation, and returns the proposal to keep the node, without appending it."""
    state = campaign.state
    number = len(state.comparisons)
    campaign.must("orchestrator", e.ComparisonOpened(comparison=number, purpose="confirm", node=node, pairs=pairs))
    arms = [(arm, seed) for seed in range(pairs) for arm in (node, state.baseline)]
    trials = tuple(launch(campaign, arm, "confirm", comparison=number, seed=seed) for arm, seed in arms)
    cited = {"comparison": number, "trials": trials, "steerings": len(state.steerings)}
    return e.KeepProposed(proposal=len(state.proposals), gain=GAIN, **cited)


def approval(proposal):
    return e.ProposalApproved(proposal=proposal.proposal, trials=proposal.trials, steerings=proposal.steerings)


def keep(campaign, change):
    """Makes the change the baseline, and returns its node's number."""
    node = add_node(campaign, change)
    proposal = compare(campaign, node)
    campaign.must("orchestrator", proposal)
    campaign.must("critic", approval(proposal))
    return node


def motion(campaign, trial, forbid=None, rollback=None):
    region = tuple(Condition(key=key, operator="=", value=value) for key, value in (forbid or {}).items())
    number = len(campaign.state.motions)
    return e.MotionRaised(
        motion=number, region=region, rollback=rollback, evidence=(trial,), reproduce=trial, reason="x"
    )


def patchable_campaign(speed=lambda settings: 1.0):
    """A campaign with a source tree, whose one specialist has just been given a task."""
    serve = Serve(command=("server",), engine="custom", source="/engine", patch_without_sandbox=True)
    campaign = Campaign(World({}, speed, options={"serve": serve}))
    campaign.must("specialist", e.SpecialistAnnounced(name="own", domains=("kernel",)))
    return campaign.run(until=lambda state: state.tasks)


def submit_patch(campaign, title="tile"):
    """Finishes the latest task with a patch, and returns the task's number."""
    task = campaign.state.tasks[-1].id
    campaign.must(
        "specialist", e.WorkClaimed(work=f"task/{task}"), e.TaskFinished(task=task, title=title, patch="d" * 64)
    )
    return task
