"""The real deciders and the real fold, under a simulated clock and against a simulated server."""

import hashlib

from arbor_critic.decide import decide as criticise
from arbor_critic.decide import next_unreviewed_trial
from arbor_orchestrator.decide import decide as orchestrate
from arbor_schemas import events as e
from arbor_schemas.members import public_key
from arbor_schemas.protocol.author import Author, Identity
from arbor_schemas.protocol.fold import Ledger, fold
from arbor_schemas.protocol.rules.work import unfinished_work
from arbor_schemas.protocol.signing import Entry
from arbor_specialists.decide import build_change, pending_offers
from tests.support.world import World, accuracy_loss, crash

ROOT_SECRET = "11" * 32
ROLES = ("operator", "orchestrator", "critic", "profiler", "specialist")


def author(role, name=None, root=ROOT_SECRET):
    name = name or role
    secret = hashlib.sha256(name.encode()).hexdigest()
    return Author(Identity.enroll(root, name, role, secret), process=name)


class Campaign:
    """A log in memory, and one member of each role. A role's method takes one step, and returns whether it acted."""

    def __init__(self, world, launches=40, seed=0, name="sim", knowledge=()):
        self.world = world
        self.knowledge = knowledge
        self.now = 1.8e9
        self.authors = {role: author(role) for role in ROLES}
        self.entries = []
        self.ledger = Ledger(name)
        started = e.CampaignStarted(
            root_key=public_key(ROOT_SECRET),
            spec=world.spec(launches),
            seed=seed * 10_000,
            inputs={"knowledge": "0" * 64} if knowledge else {},
        )
        self.must("operator", started)
        self.must("orchestrator", e.WorkClaimed(work="orchestrator"))
        self.must("critic", e.WorkClaimed(work="critic"))
        self.must("profiler", e.WorkClaimed(work="survey"), e.HostSurveyed(survey=world.survey()))

    @property
    def state(self):
        return self.ledger.state

    @property
    def handed_back(self):
        """The settings of the result."""
        return self.state.nodes[self.state.result.node].settings

    def store(self, message):
        """Appends a signed message. Returns the reason that it is void, or None."""
        self.now += 0.001
        self.entries.append(Entry(*message, time=self.now))
        self.ledger = fold(self.ledger, self.entries[-1])
        return self.ledger.voids.get(self.ledger.position)

    def say(self, who, event):
        """Appends an event from a role or an `Author`. Returns the reason that it is void, or None."""
        signer = self.authors[who] if isinstance(who, str) else who
        return self.store(signer.write(self.ledger, event))

    def must(self, who, *events):
        """Appends events, and asserts that none is void. Returns whether there were any."""
        for event in events:
            void_reason = self.say(who, event)
            assert void_reason is None, f"{void_reason}: {event!r}"
        return bool(events)

    def profiler(self):
        if self.state.paused or self.state.launches >= self.state.spec.budget.launches:
            return False
        work = next((work for work in unfinished_work(self.state, "profiler") if work.startswith("trial/")), None)
        if work is None:
            return False
        self.must("profiler", e.WorkClaimed(work=work))
        trial = self.state.trials[int(work.removeprefix("trial/"))]
        measurement = self.world.launch(self.state, trial, self.now)
        self.now += min(measurement.seconds, trial.order.seconds)
        return self.must("profiler", e.TrialFinished(trial=trial.id, measurement=measurement))

    def specialist(self):
        for work in unfinished_work(self.state, "specialist"):
            if not work.startswith("task/"):
                return self.must("specialist", e.WorkClaimed(work=work), build_change(self.state, work))
        return self.must("specialist", *pending_offers(self.state))

    def critic(self):
        trial = next_unreviewed_trial(self.state)
        server_log = trial.measurement.log if trial else None  # a simulated measurement holds the text, not a digest
        return self.must("critic", *criticise(self.state, server_log or ""))

    def orchestrator(self):
        return self.must("orchestrator", *orchestrate(self.state, self.now, self.knowledge))

    def run(self, until=lambda state: state.result or state.paused):
        idle_rounds = 0
        while not until(self.state):
            assert self.state.result is None, "the campaign ended before the condition held"
            if self.critic() or self.specialist() or self.profiler() or self.orchestrator():
                idle_rounds = 0
            else:
                idle_rounds += 1
                self.now += 10
                assert idle_rounds < 1000, "the campaign is stuck"
        return self


def typical_world():
    """A typical server: two real gains, a knob that does nothing, a gain that harms accuracy, and a crash."""
    knobs = {
        "--batch": ["8", "16", "32"],
        "--fused": ["off", "on"],
        "--colour": ["red", "blue"],
        "--precision": ["full", "low"],
        "--graphs": ["off", "on"],
    }

    def speed(settings):
        batch = {"8": 1, "16": 1.2, "32": 1.4}[settings["--batch"]]
        fused = 1.2 if settings["--fused"] == "on" else 1
        precision = 2 if settings["--precision"] == "low" else 1
        return batch * fused * precision

    def fault(settings, trial):
        if settings["--graphs"] == "on":
            return crash("CUDA error: out of memory")
        if settings["--precision"] == "low":
            return accuracy_loss()
        return None

    return World(knobs, speed, fault)


def simulate(world=None, launches=40, seed=0, name="sim", knowledge=()):
    """Runs a whole campaign, and returns the `Campaign`."""
    return Campaign(world or typical_world(), launches, seed, name, knowledge).run()
