"""How long the Orchestrator takes to choose among many knobs: `python -m benchmarks.search.choosing`."""

import math
import random
import time
from statistics import median

from benchmarks.search.figures import print_table
from tests.support.sim import Campaign
from tests.support.world import World

KNOBS = 140
VALUE_LISTS = (["off", "on"], list("abc"), ["4", "8", "16", "32", "64"])
LAUNCHES = 80


class TimedCampaign(Campaign):
    """Adds up all the decisions between one launch and the next."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.seconds = [0.0] * (LAUNCHES + 1)

    def orchestrator(self):
        launches = self.state.launches
        start = time.process_time()
        acted = super().orchestrator()
        self.seconds[launches] += time.process_time() - start
        return acted


def main():
    rng = random.Random(0)
    knobs = {f"--k{number}": rng.choice(VALUE_LISTS) for number in range(KNOBS)}
    gains = {(key, knobs[key][-1]): rng.uniform(1.05, 1.25) for key in rng.sample(sorted(knobs), 8)}
    world = World(knobs, lambda settings: math.prod(gains.get(setting, 1) for setting in settings.items()), noise=0.01)
    campaign = TimedCampaign(world, LAUNCHES).run()
    result = campaign.handed_back
    share = (world.true_speed(result) - 1) / (math.prod(gains.values()) - 1)
    choices = [campaign.seconds[trial.id] for trial in campaign.state.trials if trial.order.purpose == "screen"]
    times = (f"{statistic(choices):.2f} s" for statistic in (median, max))
    idle = len(result.items() - gains.keys())
    header = "knobs", "launches", "median", "longest", "share of the best gain", "settings that do nothing"
    print_table([header, (KNOBS, LAUNCHES, *times, f"{share:.0%}", f"{idle} of {len(result)}")])


if __name__ == "__main__":
    main()
