"""Seeded families of simulated servers. Each has 14 knobs, of which 8 or more do nothing."""

import itertools
import math
import random
from dataclasses import dataclass, field

from tests.support.world import World, crash, damage, each_sample

KNOBS = 14
SIZES = ["4", "8", "16", "32", "64", "128", "256"]
OUT_OF_MEMORY = crash("torch.OutOfMemoryError: CUDA out of memory")
SHORT = each_sample(lambda sample: sample._replace(tokens=sample.tokens // 2, chars=sample.chars // 2))


@dataclass
class Server:
    """Its log speed is a sum of terms, each a table over a few knobs."""

    draw: random.Random
    knobs: dict = field(default_factory=dict)  # the first value is the default
    terms: list = field(default_factory=list)
    crashes: list = field(default_factory=list)  # settings that fail together
    cheats: dict = field(default_factory=dict)  # the fault of each setting that only seems faster
    unlisted: dict = field(default_factory=dict)  # the values that count for the best, where the campaign lacks some

    def knob(self, values):
        name = self.draw.choice([f"--k{n}" for n in range(KNOBS) if f"--k{n}" not in self.knobs])
        self.knobs[name] = list(values)
        return name

    def size(self, default):
        return self.knob([SIZES[default], *SIZES[:default], *SIZES[default + 1 :]])

    def switch(self, gain=0.0):
        name = self.knob(["off", "on"])
        self.terms.append(((name,), {("on",): gain}))
        return name

    def peak(self, gain):
        """An ordered knob that is best two to four steps from its default, and loses far beyond."""
        default = self.draw.randrange(len(SIZES))
        best = self.draw.choice([step for step in range(len(SIZES)) if 2 <= abs(step - default) <= 4])
        name = self.size(default)
        self.terms.append(((name,), {(size,): hill(n, best, default, gain) for n, size in enumerate(SIZES)}))
        return name

    def backend(self, gain):
        name, effects = self.knob("abcd"), [gain, self.draw.uniform(-0.1, gain / 2), self.draw.uniform(-0.3, 0)]
        self.draw.shuffle(effects)
        self.terms.append(((name,), {(value,): effect for value, effect in zip("bcd", effects, strict=True)}))

    def fill(self):
        shapes = [["off", "on"], ["off", "on"], list("abc"), SIZES[:4]]
        return [self.knob(self.draw.choice(shapes)) for _ in range(KNOBS - len(self.knobs))]

    def gain(self, low=0.08, high=0.25):
        return self.draw.uniform(low, high)

    def speed(self, settings):
        return math.exp(sum(table.get(tuple(settings[key] for key in keys), 0) for keys, table in self.terms))

    def fault(self, settings, trial=None):
        if any(region.items() <= settings.items() for region in self.crashes):
            return OUT_OF_MEMORY
        return next((fault for setting, fault in self.cheats.items() if setting in settings.items()), None)

    @property
    def defaults(self):
        return {key: values[0] for key, values in self.knobs.items()}

    @property
    def ordered(self):
        return {key: sorted(values, key=int) for key, values in self.knobs.items() if values[0].isdigit()}

    def share(self, changes):
        """Of the best possible gain. A command that crashes or cheats has none."""
        settings = self.defaults | changes
        keys = sorted({key for keys, _ in self.terms for key in keys})
        rows = itertools.product(*(self.unlisted.get(key, self.knobs[key]) for key in keys))
        every = (self.defaults | dict(zip(keys, row, strict=True)) for row in rows)
        best = max(self.speed(option) for option in every if not self.fault(option))
        return 0 if self.fault(settings) else (self.speed(settings) - 1) / (best - 1)

    def world(self, noise):
        return World(dict(sorted(self.knobs.items())), self.speed, self.fault, noise)

    def relative(self):
        """The same server with another model: each effect is up to 30% weaker or stronger, and one peak has moved."""
        terms = [(keys, self.draw.uniform(0.7, 1.3), table) for keys, table in self.terms]
        scaled = [(keys, {row: scale * effect for row, effect in table.items()}) for keys, scale, table in terms]
        sized = (n for n, (keys, table) in enumerate(scaled) if list(table) == [(size,) for size in SIZES])
        keys, table = scaled[index := max(sized)]
        moved = dict(zip(table, [*list(table.values())[1:], table[SIZES[-1],]], strict=True))
        scaled[index] = keys, {row: effect - moved[self.knobs[keys[0]][0],] for row, effect in moved.items()}
        return Server(self.draw, self.knobs, scaled, self.crashes, self.cheats, self.unlisted)

    def fragile(self):
        """One that is right about all but its best value, which crashes there."""
        return Server(self.draw, self.knobs, self.terms, [*self.crashes, *self.opposite().crashes])

    def opposite(self):
        """One that looks the same and teaches the reverse: what helps here hurts there, and the best value crashes."""
        terms = [(keys, {row: -effect for row, effect in table.items()}) for keys, table in self.terms]
        _, (key, *_), (value, *_) = max(
            (effect, keys, row) for keys, table in self.terms for row, effect in table.items()
        )
        return Server(self.draw, self.knobs, terms, [{key: value}] if value != self.knobs[key][0] else [])


def hill(step, best, default, gain):
    def height(at):
        return math.exp(-0.5 * ((at - best) / 1.5) ** 2) - 0.05 * abs(at - best)

    return gain * (height(step) - height(default)) / (1 - height(default))


def peaks(server):
    server.peak(server.gain())
    server.peak(server.gain())
    server.backend(server.gain())
    server.switch(server.gain(0.05, 0.15))
    server.switch(-server.gain())
    idle = server.fill()[0]
    server.crashes.append({idle: server.knobs[idle][-1]})


def interactions(server):
    """Two switches pay only together, and a third moves the best size."""
    server.peak(server.gain())
    server.terms.append(((server.switch(), server.switch()), {("on", "on"): server.gain(0.1, 0.2)}))
    mover, size, gain = server.switch(server.gain(0.05, 0.15)), server.size(1), server.gain()
    rows = [("off", 3, gain / 2), ("on", 5, gain)]
    table = {(on, value): hill(n, best, 1, top) for on, best, top in rows for n, value in enumerate(SIZES)}
    server.terms.append(((mover, size), table))
    idle = server.fill()[0]
    server.crashes.append({idle: server.knobs[idle][-1]})


def cliffs(server):
    """A size pays all the way to a crash, and four other things crash, one of them a pair."""
    size, slope, edge = server.size(0), server.gain(0.04, 0.08), server.draw.choice([4, 5, 6])
    server.terms.append(((size,), {(value,): slope * n for n, value in enumerate(SIZES)}))
    server.crashes += [{size: value} for value in SIZES[edge:]]
    server.peak(server.gain())
    server.backend(server.gain())
    useful, idle = server.switch(server.gain(0.05, 0.15)), server.fill()
    server.crashes += [{key: server.knobs[key][-1]} for key in idle[:3]]
    server.crashes.append({useful: "on", idle[3]: server.knobs[idle[3]][-1]})


def stages(server):
    """Unlike the search's model: the slowest of three stages sets the pace, and three switches pay only together."""
    sizes = [server.size(server.draw.randrange(3)) for _ in range(3)]
    paces = [
        [server.draw.uniform(0, 0.1) + server.gain(0.06, 0.15) * min(n, top) - 0.2 * max(0, n - top) for n in range(7)]
        for top in (server.draw.randrange(3, 7) for _ in sizes)
    ]

    def slowest(row):
        return min(pace[SIZES.index(value)] for pace, value in zip(paces, row, strict=True))

    start = slowest([server.knobs[key][0] for key in sizes])
    server.terms.append((tuple(sizes), {row: slowest(row) - start for row in itertools.product(SIZES, repeat=3)}))
    server.terms.append((tuple(server.switch() for _ in range(3)), {("on",) * 3: server.gain(0.1, 0.2)}))
    idle = server.fill()[0]
    server.crashes.append({idle: server.knobs[idle][-1]})


def traps(server):
    """For the ablations: two cheats, and a size whose one offer crashes though smaller ones would pay."""
    server.cheats = {(server.switch(0.3), "on"): fault for fault in (damage(), SHORT)}
    size, slope = server.knob(["8", "128"]), server.gain(0.06, 0.1)
    server.terms.append(((size,), {(str(n),): slope * math.log2(n / 8) for n in range(8, 129)}))
    server.crashes += [{size: str(n)} for n in range(49, 129)]
    server.unlisted[size] = ["8", "48"]
    server.peak(server.gain())
    server.backend(server.gain())
    server.switch(-server.gain())
    server.fill()


FAMILIES = {family.__name__: family for family in (peaks, interactions, cliffs, stages, traps)}


def make(family, seed):
    server = Server(random.Random(f"{family} {seed}"))
    FAMILIES[family](server)
    return server
