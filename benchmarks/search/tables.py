"""A real system that was measured at every configuration, so that a launch is a look-up."""

import math
import unicodedata
from dataclasses import dataclass, replace

from arbor_schemas.settings import as_number
from tests.support.world import World, crash

INVALID = crash("error: invalid configuration")


def normalised(value):
    """A value in normal form, so that 1 equals 1.0, and true equals TRUE."""
    amount = as_number(value)
    if amount is not None and math.isfinite(amount):
        return amount
    return unicodedata.normalize("NFKC", str(value)).casefold()


@dataclass
class Table:
    name: str
    ordered: dict  # each knob's values in their order, as the file spells them
    defaults: dict
    speeds: dict  # by each knob's normalised value; 0 for a row that fails

    @property
    def knobs(self):
        """The first value is the default."""
        return {key: list(dict.fromkeys([self.defaults[key], *values])) for key, values in self.ordered.items()}

    def speed(self, changes):
        """In the table's units. A configuration that fails has 0."""
        settings = self.defaults | changes
        return self.speeds.get(tuple(normalised(settings[key]) for key in self.ordered), 0.0)

    def fault(self, settings, trial=None):
        return None if self.speed(settings) else INVALID

    def share(self, changes):
        """The share of the best possible gain. Where the default is the best, matching its speed counts as 100%."""
        speed = self.speed(changes)
        original = self.speed({})
        best = max(self.speeds.values())
        if best == original:
            return float(speed == best)
        return (speed - original) / (best - original) if speed else 0.0

    def world(self, noise):
        original = self.speed({})

        def ratio(settings):
            speed = self.speed(settings)
            return speed / original if speed else 1.0  # a failing launch needs a speed until its fault is applied

        return World(self.knobs, ratio, self.fault, noise)

    def with_spellings_of(self, other):
        """Knowledge names a value by its spelling, which two files need not share."""
        spellings = {(key, normalised(value)): value for key, values in other.ordered.items() for value in values}

        def spelt(key, value):
            return spellings.get((key, normalised(value)), value)

        ordered = {key: [spelt(key, value) for value in values] for key, values in self.ordered.items()}
        defaults = {key: spelt(key, value) for key, value in self.defaults.items()}
        return replace(self, ordered=ordered, defaults=defaults)
