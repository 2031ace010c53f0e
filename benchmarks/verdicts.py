"""How often a campaign's verdict is wrong: `python -m benchmarks.verdicts [CAMPAIGNS]`.

Seeded campaigns through the real deciders and the real fold, under a simulated clock.
"""

import math
import random
import sys
from concurrent.futures import ProcessPoolExecutor

from tests.support.sim import simulate
from tests.support.world import World

KNOBS = {f"--k{number}": ["0", "1", "2"] for number in range(8)}
LAUNCHES = 60


def world(speed=lambda settings: 1.0):
    return World(KNOBS, speed, noise=0.05, drift=0.05)


def changed_for_nothing(seed):
    """Whether a campaign on knobs that do nothing hands back another command."""
    return bool(simulate(world(), LAUNCHES, seed).handed_back)


def covered(seed):
    """Whether the interval holds the truth, where three knobs gain 5 to 25% each. None without an interval."""
    draw = random.Random(seed)
    gains = {(key, draw.choice("12")): draw.uniform(1.05, 1.25) for key in draw.sample(sorted(KNOBS), 3)}
    truth = world(lambda settings: math.prod(gains.get(setting, 1) for setting in settings.items()))
    state = simulate(truth, LAUNCHES, seed).state
    gain = state.result.gain
    return gain and gain.low <= truth.truth(state.nodes[state.baseline].settings) <= gain.high


def main(count=200):
    with ProcessPoolExecutor() as pool:
        false = sum(pool.map(changed_for_nothing, range(count)))
        intervals = [result for result in pool.map(covered, range(count)) if result is not None]
    print(f"knobs that do nothing: {false} of {count} campaigns handed back a changed command")
    print(f"real gains: {len(intervals)} of {count} gave an interval, and {sum(intervals)} of those held the truth")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
