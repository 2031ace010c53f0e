"""Campaigns to report on. Each is simulated once, so tests must not change them."""

import hashlib
from functools import cache

from arbor_cli.commands import output
from arbor_cli.report import pages
from arbor_cli.report.sources import Source
from arbor_eventstore.export import writing
from arbor_schemas import events as e
from arbor_schemas.actions import Action, Brief, Score
from arbor_schemas.analysis import evidence
from arbor_schemas.causes import Diagnosis, Opinion
from arbor_schemas.measurements import Command
from arbor_schemas.profiles import Kernel, Profile
from arbor_schemas.spec import Budget, Serve, Workload
from arbor_schemas.survey import Hardware, Survey
from arbor_schemas.views import summary
from tests.support import reopening, script
from tests.support.sim import Campaign, author, simulate, typical_world
from tests.support.world import World, accuracy_loss, crash, with_fields

HOSTILE = """</script></template></pre>'"><img src=x onerror=pwned=1><a href="//x.invalid">&lt;{{7*7}}%{x}</a>"""
DIFF = f"--- a/k.c\n+++ b/k.c\n@@ -1 +1 @@\n-slow\n+{HOSTILE}\n".encode()


class _Batching(World):
    """More requests at once get more done, and each of them takes longer."""

    def launch(self, state, trial, now):
        measurement = super().launch(state, trial, now)
        return measurement.model_copy(update={"runs": tuple(map(self._crowded, measurement.runs))})

    def _crowded(self, run):
        sample, slower = run.samples[0], (run.concurrency / 4) ** 0.5
        samples = (sample._replace(first=sample.first * slower, done=sample.done * slower),) * run.concurrency
        return run.model_copy(update={"samples": samples})


@cache
def swept():
    world = _Batching(**vars(typical_world()))
    world.options["workload"] = Workload(concurrency=4, requests=4, sweep=(1, 16))
    world.profile = lambda s: {"gemm": 0.4, "attention": 0.6} if s["--fused"] == "on" else {"gemm": 0.7, "other": 0.3}
    return simulate(world)


@cache
def slow():
    """Its original would take 400 s over the workload."""
    workload = Workload(concurrency=4, requests=400, output_tokens=(100, 100))
    options = {"workload": workload, "budget": Budget(time=4000, launches=12)}
    return simulate(World({"--x": ["a", "b"]}, lambda s: 2 ** (s["--x"] == "b"), noise=0.005, options=options))


@cache
def cramped():
    """With far more values than launches. Each is a gain."""
    values = [f"v{number}" for number in range(30)]
    return simulate(World({"--x": values}, lambda s: 2 ** (s["--x"] != "v0"), noise=0.005), launches=10)


@cache
def gainless():
    return simulate(World({"--colour": ["red", "blue"]}))


@cache
def failed():
    return simulate(World({}, fault=lambda settings, trial: crash("error: no such model")))


@cache
def untried():
    """Its budget is too small for any change."""
    return simulate(typical_world(), launches=2)


@cache
def inaccurate():
    """Its only gain costs a little more accuracy than the limit allows."""

    def fault(settings, trial):
        return accuracy_loss(kl=0.02, differed=6) if settings["--precision"] == "low" else None

    knobs = {"--precision": ["full", "low"], "--colour": ["red", "blue"]}
    return simulate(World(knobs, lambda s: 1.5 ** (s["--precision"] == "low"), fault, noise=0.005))


@cache
def steered():
    """It ends short, and is reopened with a looser KL limit, a ban of a kept setting, and a setting to try."""
    campaign = simulate(reopening.steps(), launches=8)
    banned = next(iter(campaign.handed_back))
    return reopening.reopen(campaign, launches=16, max_kl=0.05, bans=(banned,), tries=({"--own": "1"},)).run()


def until_paused():
    """A new campaign, whose disk fills up once the search has begun."""
    campaign = Campaign(typical_world(), launches=30).run(until=lambda state: len(state.nodes) > 1)
    campaign.world.fault = lambda settings, trial: crash("OSError: [Errno 28] No space left on device")
    return campaign.run()


paused = cache(until_paused)


class _Hostile(World):
    def survey(self):
        return Survey(engine=HOSTILE, version=HOSTILE, model=HOSTILE, hardware=Hardware(name=HOSTILE))


@cache
def hostile():
    """With markup wherever a user, a server or a model can put text. #1 is kept, and #2 crashed."""

    def fault(settings, trial):
        return (
            crash(HOSTILE + "\x1b[2J\u202e") if "--crash" in settings else with_fields(command=command, profile=profile)
        )

    kernels = (Kernel(name=HOSTILE, total_us=1, count=1, share=1, category="gemm"),)
    profile = Profile(source=HOSTILE, kernels=kernels, categories={"gemm": 1}, note=HOSTILE)
    command = Command(words=("server", HOSTILE))
    serve = Serve(command=command.words, source="/engine", build=(("make", HOSTILE),), patch_without_sandbox=True)
    campaign = Campaign(
        _Hostile({}, lambda settings: 1 + len(settings), fault, options={"name": HOSTILE, "serve": serve})
    )
    campaign.must("specialist", e.SpecialistAnnounced(name=HOSTILE[:60], domains=("kernel",)))
    campaign.run(until=lambda state: state.tasks)
    _keep_a_patch(campaign)
    _crash(campaign)
    call = e.ModelCalled(call="c", purpose=HOSTILE, model=HOSTILE, transcript="", input_tokens=1234)
    campaign.must("critic", e.TokensReserved(call="c", tokens=2000), call)
    return campaign


def _keep_a_patch(campaign):
    finished = e.TaskFinished(task=0, title=HOSTILE, summary=HOSTILE, patch=hashlib.sha256(DIFF).hexdigest())
    campaign.must("specialist", e.WorkClaimed(work="task/0"), finished)
    campaign.must("critic", e.PatchReviewed(task=0))
    gated = e.PatchGated(task=0, gates=(e.Gate(name=HOSTILE, passed=True, detail=HOSTILE),))
    campaign.must("profiler", e.WorkClaimed(work="gate/0"), gated)
    scores = (Score(action=HOSTILE, gain=1, cost=1, accuracy_risk=0, crash_risk=0, gap=1, exploration=0),)
    brief = Brief(actions=(Action(key="--x", value=HOSTILE, category=HOSTILE, why=HOSTILE),), lessons=(HOSTILE,))
    opened = e.NodeOpened(node=1, parent=0, brief=brief, scores=scores, rivals=scores, reason=HOSTILE)
    campaign.must("orchestrator", opened)
    built = e.ChangeBuilt(node=1, change={"--x": HOSTILE, campaign.state.tasks[0].key: True})
    campaign.must("specialist", e.WorkClaimed(work="node/1"), built)
    script.launch(campaign, 1)
    proposal = script.compare(campaign, 1)
    gain = evidence.confirmation_gain(campaign.state, campaign.state.comparisons[0])
    campaign.must("orchestrator", proposal.model_copy(update={"gain": gain}))
    campaign.must("critic", script.approval(proposal))


def _crash(campaign):
    node = script.add_node(campaign, {"--crash": HOSTILE})
    trial = script.launch(campaign, node, verdict=None)
    diagnosis = {"cause": "dependency", "evidence": (HOSTILE,)}
    review = e.TrialReviewed(
        trial=trial,
        verdict="crashed",
        findings=(e.Finding(rule="dependency", detail=HOSTILE),),
        diagnosis=Diagnosis(**diagnosis),
        opinion=Opinion(**diagnosis, reason=HOSTILE, trials=(trial,)),
    )
    campaign.must("critic", review, script.motion(campaign, trial, forbid={"--crash": HOSTILE}))
    campaign.must("orchestrator", e.NodeClosed(node=node, outcome="crashed", reason=HOSTILE))


def exported(campaign, file, artifacts=None):
    output.save(writing.export(campaign.state.id, campaign.entries, author("reader").identity, artifacts), file)
    return file


def source(campaign, patch=b""):
    return Source(campaign.ledger, summary.status(campaign.state, running=True), patch)


def saved(campaign, file, patch=b""):
    """The address of its report."""
    sections = pages.campaign_sections(source(campaign, patch))
    output.save([pages.full_page(sections, campaign.state.spec.name)], file)
    return file.as_uri()
