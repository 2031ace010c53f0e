"""A server as a peer's noisy objective function. A point is a tuple with the index of each knob's value."""

import math
import random


class Objective:
    """The server is a simulated one or a table. It has `knobs`, `defaults`, `ordered`, `speed` and `fault`."""

    def __init__(self, server, noise, seed):
        self.server = server
        self.noise = noise
        self.rng = random.Random(seed)
        self.defaults = server.defaults
        self.ordered = server.ordered
        self.knobs = {key: self.ordered.get(key, values) for key, values in server.knobs.items() if len(values) > 1}
        self.shape = [len(values) for values in self.knobs.values()]
        self.size = math.prod(self.shape)
        self.start = tuple(values.index(self.defaults[key]) for key, values in self.knobs.items())
        self.launched = []  # each point with its reading

    def settings(self, point):
        indices = dict(zip(self.knobs, point, strict=True))
        return self.defaults | {key: self.knobs[key][index] for key, index in indices.items()}

    def launch(self, point):
        """The measured speed, which is 0 for a launch that fails."""
        settings = self.settings(point)
        reading = 0.0
        if not self.server.fault(settings):
            reading = self.server.speed(settings) * math.exp(self.rng.gauss(0, self.noise))
        self.launched.append((point, reading))
        return reading

    def best(self):
        point, _ = max(self.launched, key=lambda launch: launch[1])
        return self.settings(point)
