"""A real system that was measured at every configuration, so that a launch is a look-up."""

import math
import unicodedata
from dataclasses import dataclass, replace

from arbor_schemas.settings import number
from tests.support.world import World, crash

INVALID = crash("error: invalid configuration")


def meaning(value):
    """So that 1 and 1.0 are alike, and so are true and TRUE."""
    amount = number(value)
    if amount is not None and math.isfinite(amount):
        return amount
    return unicodedata.normalize("NFKC", str(value)).casefold()


@dataclass
class Table:
    name: str
    ordered: dict  # each knob's values in their order, as the file spells them
    defaults: dict
    speeds: dict  # by the meaning of each knob's value; 0 for a row that fails

    @property
    def knobs(self):
        """The first value is the default."""
        return {key: list(dict.fromkeys([self.defaults[key], *values])) for key, values in self.ordered.items()}

    def speed(self, changes):
        """In the table's units. A configuration that fails has 0."""
        settings = self.defaults | changes
        return self.speeds.get(tuple(meaning(settings[key]) for key in self.ordered), 0.0)

    def fault(self, settings, trial=None):
        return None if self.speed(settings) else INVALID

    def share(self, changes):
        """Of the best possible gain. Where the default is the best, to keep its speed is all that can be done."""
        speed = self.speed(changes)
        original = self.speed({})
        best = max(self.speeds.values())
        if best == original:
            return float(speed == best)
        return (speed - original) / (best - original) if speed else 0.0

    def world(self, noise):
        original = self.speed({})

        def ratio(settings):
            return self.speed(settings) / original or 1.0  # a world makes a measurement before its fault spoils it

        return World(self.knobs, ratio, self.fault, noise)

    def spelt_like(self, other):
        """Knowledge names a value by its spelling, which two files need not share."""
        spellings = {(key, meaning(value)): value for key, values in other.ordered.items() for value in values}

        def spelt(key, value):
            return spellings.get((key, meaning(value)), value)

        ordered = {key: [spelt(key, value) for value in values] for key, values in self.ordered.items()}
        defaults = {key: spelt(key, value) for key, value in self.defaults.items()}
        return replace(self, ordered=ordered, defaults=defaults)
