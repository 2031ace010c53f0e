"""How often a campaign's verdict is wrong.

Seeded campaigns through the real deciders and the real fold, under a simulated clock.
"""

import argparse
import itertools
import math
import random
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

from benchmarks.search.figures import print_table
from tests.support.sim import simulate
from tests.support.world import World

KNOBS = {f"--k{number}": ["0", "1", "2"] for number in range(8)}
NOISES = (0.005, 0.05)
LAUNCHES = (16, 60)


class Counts(NamedTuple):
    """Of a campaign on real gains. An interval is right if it contains the true value."""

    intervals: int
    intervals_right: int
    effects: int
    effects_right: int
    idle_settings: int


def world(noise, speed=lambda settings: 1.0):
    """The host's speed also drifts slowly, by as much as the noise."""
    return World(KNOBS, speed, noise=noise, drift=noise)


def is_false_positive(noise, launches, seed):
    """Whether a campaign on knobs that do nothing hands back another command."""
    return bool(simulate(world(noise), launches, seed).handed_back)


def judge_campaign(noise, launches, seed):
    """Three knobs gain 5 to 25% each."""
    rng = random.Random(seed)
    gains = {(key, rng.choice("12")): rng.uniform(1.05, 1.25) for key in rng.sample(sorted(KNOBS), 3)}
    server = world(noise, lambda settings: math.prod(gains.get(setting, 1) for setting in settings.items()))
    state = simulate(server, launches, seed).state
    gain = state.result.gain
    effects = state.result.effects
    truth = server.true_speed(state.nodes[state.baseline].settings)
    return Counts(
        intervals=gain is not None,
        intervals_right=gain is not None and gain.low <= truth <= gain.high,
        effects=len(effects),
        effects_right=sum(e.low <= math.log(gains.get((e.key, e.value), 1)) <= e.high for e in effects),
        idle_settings=sum((e.key, e.value) not in gains for e in effects),
    )


def rows(map_seeds, options):
    yield "noise", "launches", "false gains", "headline right", "effect right", "settings that do nothing"
    seeds = range(options.first_seed, options.first_seed + options.campaigns)
    for noise, launches in itertools.product(options.noise or NOISES, options.launches or LAUNCHES):
        false_positives = sum(map_seeds(partial(is_false_positive, noise, launches), seeds))
        by_seed = map_seeds(partial(judge_campaign, noise, launches), seeds)
        total = Counts(*(sum(column) for column in zip(*by_seed, strict=True)))
        counts = (
            (false_positives, len(seeds)),
            (total.intervals_right, total.intervals),
            (total.effects_right, total.effects),
            (total.idle_settings, total.effects),
        )
        yield f"{100 * noise:g}%", launches, *(f"{part} of {whole}" for part, whole in counts)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.verdicts", description=__doc__)
    parser.add_argument("campaigns", type=int, nargs="?", default=200)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--noise", type=float, action="append")
    parser.add_argument("--launches", type=int, action="append")
    with ProcessPoolExecutor() as pool:
        print_table(rows(pool.map, parser.parse_args()))


if __name__ == "__main__":
    main()
