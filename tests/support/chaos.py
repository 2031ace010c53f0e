"""The real deciders and the real fold, with injected faults: processes crash and stall, and messages are duplicated.

Everything follows from the seed: `python -m tests.support.chaos SEED` prints that campaign's log.
"""

import heapq
import itertools
import random
import sys
from dataclasses import dataclass, replace
from functools import partial

from arbor_critic.decide import decide as criticise
from arbor_orchestrator.decide import decide as orchestrate
from arbor_profiler import dispatch
from arbor_schemas import events as e
from arbor_schemas.protocol.author import Author
from arbor_schemas.protocol.fold import Ledger, fold, parse
from arbor_schemas.protocol.rules.work import unfinished_work
from arbor_schemas.protocol.signing import Entry
from arbor_specialists.decide import build_change, pending_offers
from tests.support.sim import author, typical_world


@dataclass(frozen=True)
class FaultRates:
    crash: float = 0  # the chance, each time that a process acts
    stall: float = 0  # likewise, of a delay so long that other processes take it for dead
    duplicate: float = 0  # the chance that the broker stores a message again, later


NO_FAULTS = FaultRates()


class Process:
    """One run of a service. Its methods are generators, which yield the seconds until it acts again.

    Yielding None sleeps until something changes.
    """

    def __init__(self, fleet, role, name):
        self.fleet = fleet
        self.role = role
        self.name = name
        self.id = f"{name}-{next(fleet.counter)}"
        self.author = Author(author(role, name).identity, self.id)
        self.stalled_until = 0
        self.position = 1  # how far it has read the log

    @property
    def ledger(self):
        return self.fleet.history[self.position]

    @property
    def is_caught_up(self):
        return self.position == self.fleet.last_position

    def run(self):
        while True:
            self.read_log()
            state = self.ledger.state
            if state.result:
                return
            before = self.position
            yield from getattr(self, self.role)(state)
            idle = self.position == before and self.is_caught_up
            yield None if idle else 0.01

    def read_log(self):
        """Sees its own appends, and sometimes lags behind those of other processes."""
        lag = self.fleet.random.choice((0, 0, 0, 1, 3))
        self.position = max(self.position, self.fleet.last_position - lag)

    def append(self, *events):
        """Returns False if one was void."""
        for event in events:
            message = self.author.write(self.ledger, event)
            yield self.fleet.random.expovariate(100)
            was_caught_up = self.is_caught_up
            void_reason = self.fleet.store(message)
            self.position = self.fleet.last_position
            if void_reason:
                assert not was_caught_up, f"{self.id} had read the whole log, yet {event!r} is void: {void_reason}"
                return False
        return True

    def claim(self, work, devices=()):
        """Returns whether it holds the work."""
        claim = self.ledger.state.claims.get(work)
        if claim and claim.process == self.id:
            return True
        if claim and self.fleet.is_alive(claim.process):
            return False
        replaces = claim.position if claim else None
        return (yield from self.append(e.WorkClaimed(work=work, replaces=replaces, devices=devices)))

    def orchestrator(self, state):
        if not state.holds_claim("orchestrator", self.id):
            yield from self.claim("orchestrator")
        elif dead := [process for process in sorted(state.profilers) if not self.fleet.is_alive(process)]:
            yield from self.append(*(e.ProfilerLeft(process=process) for process in dead))
        else:
            yield from self.append(*orchestrate(state, self.fleet.now))

    def critic(self, state):
        if state.holds_claim("critic", self.id):
            yield from self.append(*criticise(state))
        else:
            yield from self.claim("critic")

    def specialist(self, state):
        work = next(iter(unfinished_work(state, "specialist")), None)
        if work is None:
            yield from self.append(*pending_offers(state))
        elif state.holds_claim(work, self.id):
            yield from self.append(build_change(state, work))
        else:
            yield from self.claim(work)

    def profiler(self, state):
        devices = (f"cpu@{self.name}",)
        if not state.surveyed:
            if state.holds_claim("survey", self.id):
                yield from self.append(e.HostSurveyed(survey=self.fleet.world.survey()))
            else:
                yield from self.claim("survey")
        elif self.id not in state.profilers:
            yield from self.append(e.DevicesOffered(devices=devices))
        elif available := dispatch.claimable_work(state, self.id):
            work = self.fleet.random.choice(available)
            claimed = yield from self.claim(work, devices)
            if claimed:
                yield from self.measure(state, state.trials[dispatch.work_id(work)])

    def measure(self, state, trial):
        fleet = self.fleet
        host_speed = fleet.host_speeds[self.name]
        world = replace(fleet.world, speed=lambda settings: host_speed * fleet.world.speed(settings))
        measurement = world.launch(state, trial, fleet.now)
        if fault := fleet.host_faults.get(self.name):
            measurement = fault(measurement).model_copy(update={"seconds": 5})
        yield measurement.seconds * fleet.random.uniform(0.9, 1.1)
        yield from self.append(e.TrialFinished(trial=trial.id, measurement=measurement))


class Fleet:
    """A discrete-event simulation of all the services' processes, and their log."""

    def __init__(self, world, seed, profilers=1, replicas=1, launches=40, faults=NO_FAULTS, host_deviation=0):
        """`replicas` is of each service but the profiler, and `host_deviation` of the hosts' log speeds."""
        self.world = world
        self.faults = faults
        self.random = random.Random(seed)
        self.now = 1.8e9
        self.counter = itertools.count()
        self.entries = []
        self.history = [Ledger("sim")]  # the ledger at each position of the log
        self.host_speeds = {f"host{n}": self.random.lognormvariate(0, host_deviation) for n in range(profilers)}
        self.host_faults = {}  # by host, the fault that hits each of its launches
        self._queue = []  # a heap of (time, tie-breaker, callback)
        self._sleeping = []  # the callbacks that resume idle processes
        self._processes = {}

        operator = author("operator")
        started = e.CampaignStarted(root_key=operator.identity.root_key, spec=world.spec(launches), seed=seed * 10_000)
        self.store(operator.write(self.ledger, started))
        for role in "orchestrator", "critic", "specialist":
            for number in range(replicas):
                self._start(role, f"{role}{number}", delay=0)
        for host in self.host_speeds:
            self._start("profiler", host, delay=0)

    @property
    def ledger(self):
        return self.history[-1]

    @property
    def state(self):
        return self.ledger.state

    @property
    def last_position(self):
        return len(self.history) - 1

    def is_alive(self, process_id):
        return process_id in self._processes and self._processes[process_id].stalled_until <= self.now

    def store(self, message):
        """Returns the reason that the message is void, or None."""
        self.entries.append(Entry(*message, time=round(self.now, 6)))
        self.history.append(fold(self.ledger, self.entries[-1]))
        if self.random.random() < self.faults.duplicate:
            self._schedule(self.random.expovariate(0.02), partial(self.store, message))
        self._wake_all()
        return self.ledger.voids.get(self.ledger.position)

    def remove_host(self, name):
        """Its profiler stops, and is not restarted."""
        self._processes = {key: process for key, process in self._processes.items() if process.name != name}
        self._wake_all()

    def run(self, until=lambda state: state.result):
        idle_rounds = 0
        while not until(self.state):
            if not self._queue:  # every process sleeps, so only a timeout can change anything
                idle_rounds += 1
                assert idle_rounds < 300, "the campaign is stuck"
                self.now += 30
                self._wake_all()
            self.now, _, callback = heapq.heappop(self._queue)
            callback()
        return self

    def _start(self, role, name, delay):
        process = Process(self, role, name)
        self._processes[process.id] = process
        self._schedule(delay, partial(self._resume, process, process.run()))

    def _resume(self, process, steps):
        if process.id not in self._processes:
            return
        resume_again = partial(self._resume, process, steps)
        draw = self.random.random()
        if draw < self.faults.crash:
            del self._processes[process.id]
            self._start(process.role, process.name, delay=self.random.expovariate(0.1))
            self._wake_all()
        elif draw < self.faults.crash + self.faults.stall:
            process.stalled_until = self.now + self.random.uniform(1, 3 * self.world.launch_seconds)
            self._schedule(process.stalled_until - self.now, resume_again)
            self._wake_all()
        else:
            delay = next(steps, None)
            if delay is None:
                self._sleeping.append(resume_again)
            else:
                self._schedule(delay, resume_again)

    def _wake_all(self):
        while self._sleeping:
            self._schedule(self.random.expovariate(100), self._sleeping.pop())

    def _schedule(self, delay, callback):
        heapq.heappush(self._queue, (self.now + delay, next(self.counter), callback))


def random_fleet(seed):
    """One seed in four has no gain to find. The hosts' speeds differ by more than most gains."""
    rng = random.Random(seed)
    world = typical_world() if seed % 4 else replace(typical_world(), speed=lambda settings: 1.0)
    faults = FaultRates(
        crash=rng.choice((0, 0.002, 0.01)),
        stall=rng.choice((0, 0.002, 0.005)),
        duplicate=rng.choice((0, 0.05, 0.3)),
    )
    return Fleet(
        world,
        seed,
        profilers=rng.randint(1, 4),
        replicas=rng.randint(1, 2),
        launches=rng.randint(12, 26),
        faults=faults,
        host_deviation=0.1,
    )


if __name__ == "__main__":
    fleet = random_fleet(int(sys.argv[1]))
    try:
        fleet.run()
    finally:
        for position, entry in enumerate(fleet.entries, 1):
            envelope, event = parse(entry)
            print(position, envelope.process, repr(event)[:150], fleet.ledger.voids.get(position, ""))
