"""A server as a peer sees it: a grid of points, each the rank of every knob's value, and noisy readings of them."""

import math
import random


class Bench:
    """The server is a simulated one or a table. It has `knobs`, `defaults`, `ordered`, `speed` and `fault`."""

    def __init__(self, server, noise, seed):
        self.server = server
        self.noise = noise
        self.luck = random.Random(seed)
        self.defaults = server.defaults
        self.ordered = server.ordered
        self.knobs = {key: self.ordered.get(key, values) for key, values in server.knobs.items() if len(values) > 1}
        self.shape = [len(values) for values in self.knobs.values()]
        self.size = math.prod(self.shape)
        self.start = tuple(values.index(self.defaults[key]) for key, values in self.knobs.items())
        self.launched = []  # each point with its reading

    def settings(self, point):
        return self.defaults | {
            key: values[rank] for (key, values), rank in zip(self.knobs.items(), point, strict=True)
        }

    def launch(self, point):
        """The reading, which is 0 for a launch that fails."""
        settings = self.settings(point)
        reading = 0.0
        if not self.server.fault(settings):
            reading = self.server.speed(settings) * math.exp(self.luck.gauss(0, self.noise))
        self.launched.append((point, reading))
        return reading

    def best(self):
        point, _ = max(self.launched, key=lambda launch: launch[1])
        return self.settings(point)
