"""One look at a campaign: its state, what is left of its budget, and how to order a launch."""

from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any

from arbor_schemas import faults
from arbor_schemas.events import Event, Purpose, TrialOrdered
from arbor_schemas.measurements import Measurement
from arbor_schemas.state import ROOT, State

Decision = list[Event]
WAIT: Decision = []

_CLOSING = 0.01  # share of the time kept back to stop a server and seal the log,
_CLOSING_SECONDS = (2.0, 60.0)  # within these bounds
_PATIENCE = 5  # a launch that takes this many times the original's is given up,
_PATIENCE_SECONDS = 30  # but never sooner than this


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

    def launch_seconds(self, node: int) -> float:
        """What launching and loading this node should take, going by its nearest measured ancestor."""
        return median(m.bare_seconds for m in self._nearest(node))

    def probe_seconds(self, node: int) -> float:
        return max(m.probe_seconds for m in self._nearest(node))

    def sweep_seconds(self, node: int) -> float:
        return self._scaled(node, max(m.sweep_seconds for m in self._nearest(ROOT)))

    def task_seconds(self, node: int) -> float:
        return self._scaled(node, max(m.task_seconds for m in self._nearest(ROOT)))

    def _scaled(self, node: int, seconds: float) -> float:
        return seconds and seconds * self.launch_seconds(node) / max(self.launch_seconds(ROOT), 1e-3)

    def screen_seconds(self, node: int) -> float:
        extras = self.sweep_seconds(node) + self.task_seconds(node) if self.strict else 0
        return self.launch_seconds(node) + self.probe_seconds(node) + extras

    @cached_property
    def strict(self) -> bool:
        """Once a confirmation has found harm that its screens could not see, they run the sweep and the task too."""
        return any(c.refused for c in self.state.comparisons) or any(
            trial.verdict == "harmful" and trial.order.purpose == "confirm" for trial in self.state.trials
        )

    def _nearest(self, node: int) -> list[Measurement]:
        line = [step.id for step in reversed(self.state.path(node))] + [ROOT]
        return next((self._timed[ancestor] for ancestor in line if ancestor in self._timed), [Measurement()])

    @cached_property
    def _timed(self) -> dict[int, list[Measurement]]:
        by_node: dict[int, list[Measurement]] = {}
        for trial in self.state.trials:
            if trial.measurement and trial.verdict == "sound" and trial.order.purpose not in ("check", "profile"):
                by_node.setdefault(trial.order.node, []).append(trial.measurement)
        return by_node

    def patience(self, extra: float = 0) -> float:
        """How long to let a launch run before calling it stuck."""
        usual = sum(
            seconds(ROOT)
            for seconds in (self.launch_seconds, self.probe_seconds, self.sweep_seconds, self.task_seconds)
        )
        return max(_PATIENCE * (usual + extra), _PATIENCE_SECONDS)

    def order(self, node: int, purpose: Purpose, seconds: float | None = None, **options: Any) -> TrialOrdered:
        """The next trial. Its prompts are fresh, unless `seed` pairs it with another."""
        number = len(self.state.trials)
        seconds = self.seconds_left if seconds is None else min(seconds, self.seconds_left)
        options = {"seed": self.state.started.seed + number} | options
        return TrialOrdered(trial=number, node=node, purpose=purpose, seconds=round(seconds, 1), **options)
