"""Seeded families of simulated servers. Each has 14 knobs, of which 8 or more do nothing."""

import itertools
import math
import random
from dataclasses import dataclass, field

from tests.support.world import World, accuracy_loss, crash, each_sample

KNOBS = 14
SIZES = ["4", "8", "16", "32", "64", "128", "256"]
OUT_OF_MEMORY = crash("torch.OutOfMemoryError: CUDA out of memory")
SHORT_ANSWERS = each_sample(lambda sample: sample._replace(tokens=sample.tokens // 2, chars=sample.chars // 2))


@dataclass
class Server:
    """Its log speed is a sum of terms. A term is some knobs' names, and a table from their values to a log gain."""

    rng: random.Random
    knobs: dict = field(default_factory=dict)  # the first value is the default
    terms: list = field(default_factory=list)
    crashes: list = field(default_factory=list)  # each is some settings that crash together
    cheats: dict = field(default_factory=dict)  # the fault of each setting that only seems faster
    unlisted: dict = field(default_factory=dict)  # a knob's values for finding the optimum, if not those in `knobs`

    def add_knob(self, values):
        """Under a random free name, which is returned."""
        free_names = [f"--k{n}" for n in range(KNOBS) if f"--k{n}" not in self.knobs]
        name = self.rng.choice(free_names)
        self.knobs[name] = list(values)
        return name

    def add_size(self, default):
        """`default` is an index into `SIZES`."""
        return self.add_knob([SIZES[default], *SIZES[:default], *SIZES[default + 1 :]])

    def add_switch(self, gain=0.0):
        name = self.add_knob(["off", "on"])
        self.add_effect(name, {"on": gain})
        return name

    def add_peak(self, gain):
        """A size that is best two to four steps from its default, and loses far beyond."""
        default = self.rng.randrange(len(SIZES))
        best = self.rng.choice([step for step in range(len(SIZES)) if 2 <= abs(step - default) <= 4])
        name = self.add_size(default)
        self.add_effect(name, {size: hill(step, best, default, gain) for step, size in enumerate(SIZES)})

    def add_backend(self, gain):
        name = self.add_knob("abcd")
        gains = [gain, self.rng.uniform(-0.1, gain / 2), self.rng.uniform(-0.3, 0)]
        self.rng.shuffle(gains)
        self.add_effect(name, dict(zip("bcd", gains, strict=True)))

    def add_idle_knobs(self):
        """Fills the remaining names with knobs that do nothing."""
        value_lists = [["off", "on"], ["off", "on"], list("abc"), SIZES[:4]]
        return [self.add_knob(self.rng.choice(value_lists)) for _ in range(KNOBS - len(self.knobs))]

    def add_effect(self, name, gain_by_value):
        self.terms.append(((name,), {(value,): gain for value, gain in gain_by_value.items()}))

    def crash_at_last_value(self, name):
        self.crashes.append({name: self.knobs[name][-1]})

    def random_gain(self, low=0.08, high=0.25):
        return self.rng.uniform(low, high)

    def speed(self, settings):
        gains = (table.get(tuple(settings[key] for key in keys), 0) for keys, table in self.terms)
        return math.exp(sum(gains))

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

    def best_speed(self):
        keys = sorted({key for keys, _ in self.terms for key in keys})
        rows = itertools.product(*(self.unlisted.get(key, self.knobs[key]) for key in keys))
        configurations = (self.defaults | dict(zip(keys, row, strict=True)) for row in rows)
        return max(self.speed(settings) for settings in configurations if not self.fault(settings))

    def share(self, changes):
        """The share of the best possible gain. Settings that crash or cheat have none."""
        settings = self.defaults | changes
        if self.fault(settings):
            return 0
        return (self.speed(settings) - 1) / (self.best_speed() - 1)

    def world(self, noise):
        return World(dict(sorted(self.knobs.items())), self.speed, self.fault, noise)

    def related(self):
        """The same server with another model: each effect is up to 30% weaker or stronger, and one peak has moved."""
        terms = [(keys, scaled(table, self.rng.uniform(0.7, 1.3))) for keys, table in self.terms]
        size_rows = [(size,) for size in SIZES]
        last_peak = max(index for index, (_, table) in enumerate(terms) if list(table) == size_rows)
        (name,), table = terms[last_peak]
        gains = list(table.values())
        shifted = dict(zip(size_rows, [*gains[1:], gains[-1]], strict=True))
        at_default = shifted[(self.defaults[name],)]
        terms[last_peak] = (name,), {row: gain - at_default for row, gain in shifted.items()}
        return Server(self.rng, self.knobs, terms, self.crashes, self.cheats, self.unlisted)

    def with_best_value_crashing(self):
        """The same server, except that its best value crashes."""
        return Server(self.rng, self.knobs, self.terms, [*self.crashes, *self._crash_of_best_value()])

    def with_reversed_effects(self):
        """The same knobs, but every gain is a loss and every loss a gain, and this server's best value crashes."""
        terms = [(keys, scaled(table, -1)) for keys, table in self.terms]
        return Server(self.rng, self.knobs, terms, self._crash_of_best_value())

    def _crash_of_best_value(self):
        """Nothing if the best value is the default, since the original must start."""
        _, keys, row = max((gain, keys, row) for keys, table in self.terms for row, gain in table.items())
        return [] if row[0] == self.defaults[keys[0]] else [{keys[0]: row[0]}]


def scaled(table, factor):
    return {row: factor * gain for row, gain in table.items()}


def hill(step, best, default, gain):
    """The log gain at a step of an ordered knob: 0 at the default step, and `gain` at the best."""

    def height(at):
        return math.exp(-0.5 * ((at - best) / 1.5) ** 2) - 0.05 * abs(at - best)

    return gain * (height(step) - height(default)) / (1 - height(default))


def peaks(server):
    server.add_peak(server.random_gain())
    server.add_peak(server.random_gain())
    server.add_backend(server.random_gain())
    server.add_switch(server.random_gain(0.05, 0.15))
    server.add_switch(-server.random_gain())
    server.crash_at_last_value(server.add_idle_knobs()[0])


def interactions(server):
    """Two switches gain only together, and a third moves a size's best value."""
    server.add_peak(server.random_gain())
    pair = (server.add_switch(), server.add_switch())
    server.terms.append((pair, {("on", "on"): server.random_gain(0.1, 0.2)}))

    switch = server.add_switch(server.random_gain(0.05, 0.15))
    size = server.add_size(default=1)
    gain = server.random_gain()
    when_off = {("off", value): hill(step, 3, 1, gain / 2) for step, value in enumerate(SIZES)}
    when_on = {("on", value): hill(step, 5, 1, gain) for step, value in enumerate(SIZES)}
    server.terms.append(((switch, size), when_off | when_on))
    server.crash_at_last_value(server.add_idle_knobs()[0])


def cliffs(server):
    """A size gains all the way up to a crash. Three other values crash, and so does one pair."""
    size = server.add_size(default=0)
    slope = server.random_gain(0.04, 0.08)
    first_crashing_step = server.rng.choice([4, 5, 6])
    server.add_effect(size, {value: slope * step for step, value in enumerate(SIZES)})
    server.crashes += [{size: value} for value in SIZES[first_crashing_step:]]
    server.add_peak(server.random_gain())
    server.add_backend(server.random_gain())
    useful = server.add_switch(server.random_gain(0.05, 0.15))
    idle = server.add_idle_knobs()
    for name in idle[:3]:
        server.crash_at_last_value(name)
    server.crashes.append({useful: "on", idle[3]: server.knobs[idle[3]][-1]})


def stages(server):
    """Unlike the search's model: the slowest of three stages sets the speed, and three switches gain only together."""
    sizes = tuple(server.add_size(server.rng.randrange(3)) for _ in range(3))
    stage_speeds = [random_stage(server) for _ in sizes]

    def slowest(row):
        return min(speeds[value] for speeds, value in zip(stage_speeds, row, strict=True))

    at_defaults = slowest([server.defaults[name] for name in sizes])
    server.terms.append((sizes, {row: slowest(row) - at_defaults for row in itertools.product(SIZES, repeat=3)}))
    switches = tuple(server.add_switch() for _ in range(3))
    server.terms.append((switches, {("on", "on", "on"): server.random_gain(0.1, 0.2)}))
    server.crash_at_last_value(server.add_idle_knobs()[0])


def random_stage(server):
    """A stage's log speed at each size. It rises unevenly up to the best size, and falls beyond."""
    best = server.rng.randrange(3, 7)
    speeds = {}
    for step, size in enumerate(SIZES):
        offset = server.rng.uniform(0, 0.1)
        rise = server.random_gain(0.06, 0.15) * min(step, best)
        fall = 0.2 * max(0, step - best)
        speeds[size] = offset + rise - fall
    return speeds


def traps(server):
    """For the ablations: two cheats, and a size whose one listed value crashes, though smaller ones would gain."""
    for fault in accuracy_loss(), SHORT_ANSWERS:
        server.cheats[server.add_switch(0.3), "on"] = fault
    size = server.add_knob(["8", "128"])
    slope = server.random_gain(0.06, 0.1)
    server.add_effect(size, {str(n): slope * math.log2(n / 8) for n in range(8, 129)})
    server.crashes += [{size: str(n)} for n in range(49, 129)]
    server.unlisted[size] = ["8", "48"]
    server.add_peak(server.random_gain())
    server.add_backend(server.random_gain())
    server.add_switch(-server.random_gain())
    server.add_idle_knobs()


FAMILIES = {family.__name__: family for family in (peaks, interactions, cliffs, stages, traps)}


def make_server(family, seed):
    server = Server(random.Random(f"{family} {seed}"))
    FAMILIES[family](server)
    return server
