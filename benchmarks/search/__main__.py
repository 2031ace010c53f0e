"""Each figure is the median, over seeds, of the share of the best possible gain that the answer truly has."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from statistics import median

from arbor_schemas.knowledge import experience
from benchmarks.search import peers
from benchmarks.search.ablations import ABLATIONS
from benchmarks.search.families import make

FAMILIES = ("peaks", "interactions", "cliffs", "stages")
NOISE = 0.04  # where it is not what is varied


def arbor(family, noise, launches, seed, variant="whole", knowledge=()):
    server = make(family, seed)
    return server.share(ABLATIONS[variant](server.world(noise), launches, seed, knowledge=knowledge).run().handed_back)


def peer(sampler, family, noise, launches, seed):
    server = make(family, seed)
    return server.share(peers.tune(sampler, server, noise, launches, seed))


@cache
def learned(family, kind, seed):
    """From 80 launches on a relative under another model's name, or on a misleading server under this one's."""
    world = getattr(make(family, seed), kind)().world(NOISE)
    world.model = "another" if kind == "relative" else world.model
    return (experience(ABLATIONS["whole"](world, 80, seed + 10_000, name="earlier").run().state),)


def informed(kind, launches, seed, family=None):
    """The first three families take turns."""
    family = family or FAMILIES[seed % 3]
    return arbor(family, NOISE, launches, seed, knowledge=learned(family, kind, seed) if kind else ())


def tuners(share, families):
    yield "family", "noise", "launches", "Arbor", *peers.SAMPLERS
    for family in families:
        for noise in 0.03, 0.05, 0.1:
            for launches in 40, 80:
                others = (share(peer, sampler, family, noise, launches) for sampler in peers.SAMPLERS)
                yield family, f"{noise:.0%}", launches, share(arbor, family, noise, launches), *others


def knowledge(share, _):
    yield "launches", "none", "related, in half the launches", "all reversed", "one false crash"
    for launches in 40, 80:
        cases = (None, launches), ("relative", launches // 2), ("opposite", launches), ("fragile", launches)
        yield launches, *(share(informed, *case) for case in cases)


def ablations(share, _):
    yield "launches", *ABLATIONS, "whole, with knowledge"
    for launches in 40, 80:
        variants = (share(partial(arbor, variant=variant), "traps", NOISE, launches) for variant in ABLATIONS)
        yield launches, *variants, share(partial(informed, family="traps"), "relative", launches)


def main():
    parts = {part.__name__: part for part in (tuners, knowledge, ablations)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=parts, action="append")
    parser.add_argument("--family", choices=FAMILIES, action="append", help="for the tuners")
    parser.add_argument("--seeds", type=int, default=15)
    parser.add_argument("--first-seed", type=int, default=1000, help="the search was tuned on seeds under 1000")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    with ProcessPoolExecutor() as pool:

        def share(run, *arguments):
            return f"{median(pool.map(partial(run, *arguments), seeds)):.0%}"

        for part in options.part or parts:
            for number, row in enumerate(parts[part](share, options.family or FAMILIES)):
                print(
                    "|",
                    " | ".join(map(str, row)),
                    "|",
                    *(["\n" + "| --- " * len(row) + "|"] if not number else []),
                    flush=True,
                )
            print()


if __name__ == "__main__":
    main()
