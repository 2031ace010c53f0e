"""The tuners on measured tables."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean, median

from benchmarks.search.figures import mean_and_median
from benchmarks.search.tables import Table
from benchmarks.search.tuners import answer, learn

TUNERS = ("arbor", "random", "tpe", "gp", "smac")
LAUNCHES = (20, 40, 80)
NOISE = 0.01


@dataclass
class Replay:
    spread: Callable  # a `map`, which may use several processes
    seeds: range
    tuners: tuple
    noise: float
    earlier: Table | None  # the same system on other hardware, from which Arbor learns first

    def knowledge(self, table):
        """For each seed."""
        if self.earlier is None or "arbor" not in self.tuners:
            return [()] * len(self.seeds)
        return list(self.spread(partial(_learn, self.earlier.spelt_like(table), self.noise), self.seeds))

    def answers(self, tuner, table, launches, knowledge):
        return self.spread(partial(answer, tuner, table, self.noise, launches), self.seeds, knowledge)

    def speeds(self, table, launches):
        """The true speed of each seed's answer, by tuner."""
        knowledge = self.knowledge(table)
        return {tuner: list(map(table.speed, self.answers(tuner, table, launches, knowledge))) for tuner in self.tuners}

    def rows(self, tables, budgets):
        yield "table", "launches", *self.tuners
        figures = defaultdict(list)
        for table in tables:
            knowledge = self.knowledge(table)
            for launches in budgets:
                for tuner in self.tuners:
                    answers = self.answers(tuner, table, launches, knowledge)
                    figures[launches, tuner].append(list(map(table.share, answers)))
                yield table.name, launches, *(mean_and_median(figures[launches, tuner][-1]) for tuner in self.tuners)
        if len(tables) > 1:
            for launches in budgets:
                yield "mean", launches, *(_over_tables(figures[launches, tuner]) for tuner in self.tuners)


def _learn(table, noise, seed):
    return learn(replace(table.world(noise), hardware="another"), seed)


def _over_tables(shares):
    """The mean of each of the two figures above it."""
    return f"{fmean(map(fmean, shares)):.0%} ({fmean(map(median, shares)):.0%})"
