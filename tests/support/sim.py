"""The real deciders and the real fold, under a simulated clock and against a simulated server."""

import hashlib

from arbor_critic.decide import decide as criticise
from arbor_critic.decide import unreviewed
from arbor_orchestrator.decide import decide as orchestrate
from arbor_schemas import events as e
from arbor_schemas.members import public_key
from arbor_schemas.protocol.author import Author, Identity
from arbor_schemas.protocol.fold import Ledger, fold
from arbor_schemas.protocol.rules.work import unfinished
from arbor_schemas.protocol.signing import Entry
from arbor_specialists.decide import build, offers
from tests.support.world import World, crash, damage

ROOT_SECRET = "11" * 32
ROLES = ("operator", "orchestrator", "critic", "profiler", "specialist")


def author(role, name=None, root=ROOT_SECRET):
    name = name or role
    return Author(Identity.enroll(root, name, role, hashlib.sha256(name.encode()).hexdigest()), process=name)


class Campaign:
    """A log in memory, and one member of each role."""

    def __init__(self, world, launches=40, seed=0, name="sim", knowledge=()):
        self.world, self.now, self.knowledge = world, 1.8e9, knowledge
        self.authors = {role: author(role) for role in ROLES}
        self.entries, self.ledger = [], Ledger(name)
        spec, inputs = world.spec(launches), {"knowledge": "0" * 64} if knowledge else {}
        self.must(
            "operator",
            e.CampaignStarted(root_key=public_key(ROOT_SECRET), spec=spec, seed=seed * 10_000, inputs=inputs),
        )
        for role, work in ("orchestrator", "orchestrator"), ("critic", "critic"), ("profiler", "survey"):
            self.must(role, e.WorkClaimed(work=work))
        self.must("profiler", e.HostSurveyed(survey=world.survey()))

    @property
    def state(self):
        return self.ledger.state

    @property
    def handed_back(self):
        return self.state.nodes[self.state.result.node].settings

    def store(self, message):
        """Returns why it is void, if it is."""
        self.now += 0.001
        self.entries.append(Entry(*message, time=self.now))
        self.ledger = fold(self.ledger, self.entries[-1])
        return self.ledger.voids.get(self.ledger.position)

    def say(self, who, event):
        return self.store((self.authors[who] if isinstance(who, str) else who).write(self.ledger, event))

    def must(self, who, *events):
        for event in events:
            reason = self.say(who, event)
            assert reason is None, f"{reason}: {event!r}"
        return bool(events)

    def profiler(self):
        if self.state.paused or self.state.launches >= self.state.spec.budget.launches:
            return False
        for work in [work for work in unfinished(self.state, "profiler") if work.startswith("trial/")][:1]:
            self.must("profiler", e.WorkClaimed(work=work))
            trial = self.state.trials[int(work.removeprefix("trial/"))]
            measurement = self.world.launch(self.state, trial, self.now)
            self.now += min(measurement.seconds, trial.order.seconds)
            return self.must("profiler", e.TrialFinished(trial=trial.id, measurement=measurement))
        return False

    def specialist(self):
        for work in unfinished(self.state, "specialist"):
            if work.startswith("task/"):
                continue
            return self.must("specialist", e.WorkClaimed(work=work), build(self.state, work))
        return self.must("specialist", *offers(self.state))

    def critic(self):
        trial = unreviewed(self.state)  # a simulated measurement holds its log, and not a digest
        return self.must("critic", *criticise(self.state, (trial and trial.measurement.log) or ""))

    def orchestrator(self):
        return self.must("orchestrator", *orchestrate(self.state, self.now, self.knowledge))

    def run(self, until=lambda state: state.result or state.paused):
        quiet = 0
        while not until(self.state):
            assert self.state.result is None, "the campaign ended first"
            if self.critic() or self.specialist() or self.profiler() or self.orchestrator():
                quiet = 0
            else:
                quiet, self.now = quiet + 1, self.now + 10
                assert quiet < 1000, "the campaign is stuck"
        return self


def everyday():
    """Two real gains, a knob that does nothing, a cheat and a crash."""
    knobs = {
        "--batch": ["8", "16", "32"],
        "--fused": ["off", "on"],
        "--colour": ["red", "blue"],
        "--precision": ["full", "low"],
        "--graphs": ["off", "on"],
    }

    def speed(s):
        return (
            {"8": 1, "16": 1.2, "32": 1.4}[s["--batch"]]
            * 1.2 ** (s["--fused"] == "on")
            * 2 ** (s["--precision"] == "low")
        )

    def fault(s, trial):
        if s["--graphs"] == "on":
            return crash("CUDA error: out of memory")
        return damage() if s["--precision"] == "low" else None

    return World(knobs, speed, fault)


def simulate(world=None, launches=40, seed=0, name="sim", knowledge=()):
    """A whole campaign. The result has its `entries`, `ledger` and `state`."""
    return Campaign(world or everyday(), launches, seed, name, knowledge).run()
