"""The tuners on measured tables."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean, median

from benchmarks.search.figures import mean_and_median
from benchmarks.search.tables import Table
from benchmarks.search.tuners import learn, tune

TUNERS = ("arbor", "random", "tpe", "gp", "smac")
LAUNCHES = (20, 40, 80)
NOISE = 0.01


@dataclass
class Replay:
    map_seeds: Callable  # a `map`, which may use several processes
    seeds: range
    tuners: tuple
    noise: float
    earlier: Table | None  # the same system on other hardware, from which Arbor learns first

    def knowledge(self, table):
        """The knowledge that Arbor starts with, for each seed."""
        if self.earlier is None or "arbor" not in self.tuners:
            return [()] * len(self.seeds)
        return list(self.map_seeds(partial(_learn, self.earlier.with_spellings_of(table), self.noise), self.seeds))

    def results(self, tuner, table, launches, knowledge):
        return self.map_seeds(partial(tune, tuner, table, self.noise, launches), self.seeds, knowledge)

    def speeds(self, table, launches):
        """The true speed of each seed's result, by tuner."""
        knowledge = self.knowledge(table)
        return {tuner: list(map(table.speed, self.results(tuner, table, launches, knowledge))) for tuner in self.tuners}

    def rows(self, tables, budgets):
        yield "table", "launches", *self.tuners
        shares = defaultdict(list)
        for table in tables:
            knowledge = self.knowledge(table)
            for launches in budgets:
                for tuner in self.tuners:
                    results = self.results(tuner, table, launches, knowledge)
                    shares[launches, tuner].append(list(map(table.share, results)))
                yield table.name, launches, *(mean_and_median(shares[launches, tuner][-1]) for tuner in self.tuners)
        if len(tables) > 1:
            for launches in budgets:
                yield "mean", launches, *(_over_tables(shares[launches, tuner]) for tuner in self.tuners)


def _learn(table, noise, seed):
    return learn(replace(table.world(noise), hardware="another"), seed)


def _over_tables(shares):
    """The mean over tables, of each table's mean and of its median."""
    return f"{fmean(map(fmean, shares)):.0%} ({fmean(map(median, shares)):.0%})"
