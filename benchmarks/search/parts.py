"""The benchmarks on simulated servers. Each part yields the rows of a table.

`shares(run, *arguments)` calls `run(*arguments, seed)` for every seed.
"""

from functools import cache, partial
from statistics import median

from benchmarks.search.families import make
from benchmarks.search.figures import mean_and_median
from benchmarks.search.tuners import answer, handed_back, learn

FAMILIES = ("peaks", "interactions", "cliffs", "stages")
TUNERS = ("arbor", "tpe", "multivariate-tpe", "random")
NOISES = (0.03, 0.05, 0.1)
LAUNCHES = (40, 80)
NOISE = 0.04  # where it is not what is varied


def tuned(tuner, family, noise, launches, seed, knowledge=()):
    server = make(family, seed)
    return server.share(answer(tuner, server, noise, launches, seed, knowledge))


def ablated(variant, launches, seed):
    server = make("traps", seed)
    return server.share(handed_back(variant(server.world(NOISE), launches, seed)))


@cache
def learned(family, kind, seed):
    """From a relative under another model's name, or from a misleading server under this one's."""
    world = getattr(make(family, seed), kind)().world(NOISE)
    world.model = "another" if kind == "relative" else world.model
    return learn(world, seed)


def informed(kind, launches, seed, family=None):
    """The first three families take turns."""
    family = family or FAMILIES[seed % 3]
    return tuned("arbor", family, NOISE, launches, seed, knowledge=learned(family, kind, seed) if kind else ())


def tuners(shares, options):
    names = options.only or TUNERS
    yield "family", "noise", "launches", *names
    for family in options.family or FAMILIES:
        for noise in options.noise or NOISES:
            for launches in options.launches or LAUNCHES:
                cells = (mean_and_median(shares(tuned, name, family, noise, launches)) for name in names)
                yield family, f"{100 * noise:g}%", launches, *cells


def knowledge(shares, options):
    yield "launches", "none", "related, in half the launches", "all reversed", "one false crash"
    for launches in options.launches or LAUNCHES:
        cases = (None, launches), ("relative", launches // 2), ("opposite", launches), ("fragile", launches)
        yield launches, *(f"{median(shares(informed, *case)):.0%}" for case in cases)


def ablations(shares, options):
    from benchmarks.search.ablations import ABLATIONS  # it reaches into the services, which no other part needs

    yield "launches", *ABLATIONS, "whole, with knowledge"
    for launches in options.launches or LAUNCHES:
        columns = [shares(ablated, variant, launches) for variant in ABLATIONS.values()]
        columns.append(shares(partial(informed, family="traps"), "relative", launches))
        yield launches, *(f"{median(column):.0%}" for column in columns)


PARTS = {part.__name__: part for part in (tuners, knowledge, ablations)}
