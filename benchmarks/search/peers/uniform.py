"""Random search, which never launches a configuration twice."""

import random


def search(bench, budget, seed):
    draw = random.Random(f"random search {seed}")  # not the stream that the noise comes from
    bench.launch(bench.start)
    seen = {bench.start}
    while len(seen) < min(budget, bench.size):
        point = tuple(draw.randrange(count) for count in bench.shape)
        if point not in seen:
            seen.add(point)
            bench.launch(point)
