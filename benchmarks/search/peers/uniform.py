"""Random search, which never launches a configuration twice."""

import random


def search(objective, budget, seed):
    rng = random.Random(f"random search {seed}")  # not the stream that the noise comes from
    objective.launch(objective.start)
    seen = {objective.start}
    while len(seen) < min(budget, objective.size):
        point = tuple(rng.randrange(count) for count in objective.shape)
        if point not in seen:
            seen.add(point)
            objective.launch(point)
