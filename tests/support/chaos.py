"""The real deciders and the real fold, in a world that crashes them, delays them and repeats what they say.

Everything follows from the seed: `python -m tests.support.chaos SEED` prints that campaign's log.
"""

import heapq
import itertools
import random
import sys
from dataclasses import dataclass, replace

from arbor_critic.decide import decide as criticise
from arbor_orchestrator.decide import decide as orchestrate
from arbor_profiler import dispatch
from arbor_schemas import events as e
from arbor_schemas.protocol.author import Author
from arbor_schemas.protocol.fold import Ledger, fold, parse
from arbor_schemas.protocol.rules.work import unfinished
from arbor_schemas.protocol.signing import Entry
from arbor_specialists.decide import build, offers
from tests.support.sim import author, everyday


@dataclass(frozen=True)
class Weather:
    crashes: float = 0  # chance, each time that a process acts
    stalls: float = 0  # likewise, of a delay so long that the others give it up for dead
    repeats: float = 0  # chance that the broker stores a message again, later


class Process:
    """One run of a service. Its `life` yields the seconds until it acts again."""

    def __init__(self, fleet, role, name):
        self.fleet, self.role, self.name = fleet, role, name
        self.id = f"{name}-{next(fleet.numbers)}"
        self.author = Author(author(role, name).identity, self.id)
        self.silent_until = 0
        self.read = 1

    def look(self):
        """Its own appends, and most of the others'."""
        self.read = max(self.read, len(self.fleet.history) - 1 - self.fleet.random.choice((0, 0, 0, 1, 3)))
        return self.fleet.history[self.read].state

    def say(self, *events):
        for event in events:
            message = self.author.write(self.fleet.history[self.read], event)
            yield self.fleet.random.expovariate(100)
            current = self.read == len(self.fleet.history) - 1
            reason = self.fleet.store(message)
            assert not (reason and current), f"{self.id} knew the whole log, and still said {event!r}: {reason}"
            self.read = len(self.fleet.history) - 1
            if reason:
                return False
        return True

    def claim(self, work, devices=()):
        held = self.fleet.history[self.read].state.claims.get(work)
        if held and (held.process == self.id or self.fleet.alive(held.process)):
            return held.process == self.id
        return (yield from self.say(e.WorkClaimed(work=work, replaces=held and held.position, devices=devices)))

    def life(self):
        while not (state := self.look()).result:
            before = self.read
            yield from getattr(self, self.role)(state)
            yield 0.01 if self.read != before or self.read < len(self.fleet.history) - 1 else None

    def orchestrator(self, state):
        if state.holds("orchestrator", self.id):
            gone = [e.ProfilerLeft(process=p) for p in sorted(state.profilers) if not self.fleet.alive(p)]
            yield from self.say(*gone or orchestrate(state, self.fleet.now))
        else:
            yield from self.claim("orchestrator")

    def critic(self, state):
        yield from self.say(*criticise(state)) if state.holds("critic", self.id) else self.claim("critic")

    def specialist(self, state):
        if work := next(iter(unfinished(state, "specialist")), None):
            yield from self.say(build(state, work)) if state.holds(work, self.id) else self.claim(work)
        else:
            yield from self.say(*offers(state))

    def profiler(self, state):
        fleet, devices = self.fleet, (f"cpu@{self.name}",)
        if not state.surveyed:
            holder = state.holds("survey", self.id)
            yield from self.say(e.HostSurveyed(survey=fleet.world.survey())) if holder else self.claim("survey")
        elif self.id not in state.profilers:
            yield from self.say(e.DevicesOffered(devices=devices))
        elif owed := dispatch.owed(state, self.id):
            if not (yield from self.claim(work := fleet.random.choice(owed), devices)):
                return
            trial, pace = state.trials[dispatch.number(work)], fleet.paces[self.name]
            world = replace(fleet.world, speed=lambda settings: pace * fleet.world.speed(settings))
            measurement = world.launch(state, trial, fleet.now)
            if spoil := fleet.ailments.get(self.name):
                measurement = spoil(measurement).model_copy(update={"seconds": 5})
            yield measurement.seconds * fleet.random.uniform(0.9, 1.1)
            yield from self.say(e.TrialFinished(trial=trial.id, measurement=measurement))


class Fleet:
    def __init__(self, world, seed, profilers=1, voters=1, launches=40, weather=Weather(), unevenness=0):
        self.world, self.weather, self.random = world, weather, random.Random(seed)
        self.now, self.numbers = 1.8e9, itertools.count()
        self.entries, self.history, self._agenda, self._idle, self._living = [], [Ledger("sim")], [], [], {}
        self.paces = {f"host{n}": self.random.lognormvariate(0, unevenness) for n in range(profilers)}
        self.ailments = {}  # by host, what spoils each of its launches
        operator = author("operator")
        start = e.CampaignStarted(root_key=operator.identity.root_key, spec=world.spec(launches), seed=seed * 10_000)
        self.store(operator.write(self.ledger, start))
        names = [(role, f"{role}{n}") for role in ("orchestrator", "critic", "specialist") for n in range(voters)]
        for role, name in names + [("profiler", name) for name in self.paces]:
            self._start(role, name, 0)

    @property
    def ledger(self):
        return self.history[-1]

    @property
    def state(self):
        return self.ledger.state

    def alive(self, process):
        return process in self._living and self._living[process].silent_until <= self.now

    def store(self, message):
        self.entries.append(Entry(*message, time=round(self.now, 6)))
        self.history.append(fold(self.ledger, self.entries[-1]))
        if self.random.random() < self.weather.repeats:
            self._plan(self.random.expovariate(0.02), None, message)
        self._wake()
        return self.ledger.voids.get(self.ledger.position)

    def lose(self, name):
        """For good."""
        self._living = {key: process for key, process in self._living.items() if process.name != name}
        self._wake()

    def run(self, until=lambda state: state.result):
        quiet = 0
        while not until(self.state):
            if not self._agenda:  # everyone waits: only time can move them
                quiet, self.now = quiet + 1, self.now + 30
                assert quiet < 300, "the campaign is stuck"
                self._wake()
            self.now, _, process, life = heapq.heappop(self._agenda)
            self._act(process, life) if process else self.store(life)
        return self

    def _act(self, process, life):
        if process.id not in self._living:
            return None
        if (luck := self.random.random()) < self.weather.crashes:
            del self._living[process.id]
            self._start(process.role, process.name, self.random.expovariate(0.1))
        elif luck < self.weather.crashes + self.weather.stalls:
            process.silent_until = self.now + self.random.uniform(1, 3 * self.world.launch_seconds)
            self._plan(process.silent_until - self.now, process, life)
        elif (delay := next(life, None)) is None:
            return self._idle.append((process, life))
        else:
            return self._plan(delay, process, life)
        return self._wake()

    def _start(self, role, name, delay):
        process = Process(self, role, name)
        self._living[process.id] = process
        self._plan(delay, process, process.life())

    def _wake(self):
        while self._idle:
            self._plan(self.random.expovariate(100), *self._idle.pop())

    def _plan(self, delay, process, life):
        heapq.heappush(self._agenda, (self.now + delay, next(self.numbers), process, life))


def stormy(seed):
    """One seed in four has nothing to find, on hosts whose speeds differ by more than most gains."""
    draw = random.Random(seed)
    world = everyday() if seed % 4 else replace(everyday(), speed=lambda settings: 1.0)
    weather = Weather(draw.choice((0, 0.002, 0.01)), draw.choice((0, 0.002, 0.005)), draw.choice((0, 0.05, 0.3)))
    return Fleet(world, seed, draw.randint(1, 4), draw.randint(1, 2), draw.randint(12, 26), weather, unevenness=0.1)


if __name__ == "__main__":
    fleet = stormy(int(sys.argv[1]))
    try:
        fleet.run()
    finally:
        for position, entry in enumerate(fleet.entries, 1):
            envelope, event = parse(entry)
            print(position, envelope.process, repr(event)[:150], fleet.ledger.voids.get(position, ""))
