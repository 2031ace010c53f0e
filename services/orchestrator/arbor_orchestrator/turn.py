"""One look at a campaign: its state, what is left of its budget, and how to order a launch."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any

from arbor_schemas.analysis import faults
from arbor_schemas.analysis.evidence import lighter_load, measured
from arbor_schemas.events import Event, Purpose, TrialOrdered
from arbor_schemas.measurements import Measurement
from arbor_schemas.settings import Settings, Value
from arbor_schemas.state import State

Decision = list[Event]
WAIT: Decision = []

_CLOSING = 0.01  # share of the time kept back to stop a server and seal the log,
_CLOSING_SECONDS = (2.0, 60.0)  # within these bounds
_PATIENCE = 5  # a launch that takes this many times the original's is given up,
_PATIENCE_SECONDS = 30  # but never sooner than this
_CHEAP_EXTRAS = 0.5  # of a launch's time


@dataclass(frozen=True)
class Turn:
    state: State
    now: float

    @property
    def spent(self) -> float:
        return self.state.spent(self.now)

    @property
    def seconds_left(self) -> float:
        total = self.state.spec.budget.time
        return total - self.spent - min(max(total * _CLOSING, _CLOSING_SECONDS[0]), _CLOSING_SECONDS[1])

    @property
    def launches_left(self) -> int:
        state = self.state
        promised = sum(f"trial/{trial.id}" not in state.claims for trial in state.pending)
        return state.spec.budget.launches - state.launches - promised

    @cached_property
    def usable(self) -> set[str]:
        return self.state.offered - faults.benched(self.state)

    @property
    def slots(self) -> int:
        """How many trials may be under way. Two profilers that share devices count once."""
        offers = {p.offer.devices: p.offer.slots for p in self.state.profilers.values() if p.offer.devices}
        return max(1, sum(slots * len(self.usable & set(pool)) // len(pool) for pool, slots in offers.items()))

    @property
    def aborted(self) -> bool:
        """Nothing more may be launched."""
        return self.seconds_left <= 0 or bool(self.state.stop and self.state.stop.now)

    @property
    def overtime(self) -> bool:
        """A trial that was given all the time left has had its chance to report why that was not enough."""
        return self.seconds_left <= -_CLOSING_SECONDS[0] / 2

    def affords(self, launches: int, seconds: float) -> bool:
        return not self.aborted and launches <= self.launches_left and seconds <= self.seconds_left

    def launch_seconds(self, settings: Settings) -> float:
        """What launching and loading these should take: as before, or else as the original."""
        return median(m.bare_seconds for m in self._timed(settings))

    def probe_seconds(self, settings: Settings) -> float:
        return max(m.probe_seconds for m in self._timed(settings))

    def sweep_seconds(self, settings: Settings) -> float:
        return self._scaled(settings, max(m.sweep_seconds for m in self._timed({})))

    def task_seconds(self, settings: Settings) -> float:
        return self._scaled(settings, max(m.task_seconds for m in self._timed({})))

    def _scaled(self, settings: Settings, seconds: float) -> float:
        return seconds * self.launch_seconds(settings) / max(self.launch_seconds({}), 1e-3)

    def arm_seconds(self, settings: Settings) -> float:
        """Of a launch in a comparison."""
        return self.launch_seconds(settings) + self.sweep_seconds(settings)

    def screen_seconds(self, settings: Settings) -> float:
        extras = self.sweep_seconds(settings) + self.task_seconds(settings) if self.strict else 0
        return self.launch_seconds(settings) + self.probe_seconds(settings) + extras

    @cached_property
    def strict(self) -> bool:
        """Whether screens run the sweep and the task too: if that is cheap, or a confirmation has found harm."""
        state = self.state
        cheap = 0 < self.sweep_seconds({}) + self.task_seconds({}) <= _CHEAP_EXTRAS * self.launch_seconds({})
        harm = any(trial.verdict == "harmful" and trial.order.purpose == "confirm" for trial in state.trials)
        return cheap or harm or any(comparison.refused for comparison in state.comparisons)

    def _timed(self, settings: Settings) -> list[Measurement]:
        by_settings = self._measurements
        return by_settings.get(frozenset(settings.items())) or by_settings.get(frozenset()) or [Measurement()]

    @cached_property
    def _measurements(self) -> dict[frozenset[tuple[str, Value]], list[Measurement]]:
        by_settings = defaultdict(list)
        for trial in self.state.trials:
            if trial.measurement and measured(trial):
                by_settings[frozenset(trial.settings.items())].append(trial.measurement)
        return dict(by_settings)

    def patience(self, extra: float = 0) -> float:
        """How long to let a launch run before calling it stuck."""
        parts = (self.launch_seconds, self.probe_seconds, self.sweep_seconds, self.task_seconds)
        usual = sum(seconds({}) for seconds in parts)
        profiling = max(m.profile_seconds for m in self._timed({}))
        return max(_PATIENCE * (usual + extra), _PATIENCE_SECONDS) + profiling

    def order(self, node: int, purpose: Purpose, seconds: float | None = None, **options: Any) -> TrialOrdered:
        """The next trial. Its prompts are fresh, unless `seed` pairs it with another."""
        number = len(self.state.trials)
        seconds = self.seconds_left if seconds is None else min(seconds, self.seconds_left)
        options = {"seed": self.state.started.seed + number, "requests": lighter_load(self.state)} | options
        return TrialOrdered(trial=number, node=node, purpose=purpose, seconds=round(seconds, 1), **options)
