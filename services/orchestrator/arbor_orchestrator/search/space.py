"""The configurations that the actions on offer span, and which of them may be launched."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from arbor_orchestrator import outside
from arbor_orchestrator.search.grid import ORIGINAL, Grid, Knob, Levels, Mask
from arbor_orchestrator.search.profiling import latest_profile
from arbor_schemas.actions import Action
from arbor_schemas.settings import Region, Settings, Value, number
from arbor_schemas.state import State


class Space:
    def __init__(self, state: State) -> None:
        self._state = state
        self._profile = latest_profile(state)
        self.priors = {(prior.key, prior.value): prior for prior in state.recalled.priors} if state.recalled else {}
        self.original = state.effective({})
        offered = [*state.actions, *outside.proposed(state), *self._remembered(state.actions)]
        self.actions = [action for action in offered if self._possible(action)]
        self.grid = self._grid()
        self._variants: dict[int, list[Action]] = defaultdict(list)  # by slot: the same value, with other prerequisites
        for action in self.actions:
            self._variants[self.grid.slot_of[action.key, action.value]].append(action)
        self._usable = self._without_inert()

    def _remembered(self, offered: list[Action]) -> Iterator[Action]:
        """Sizes that paid elsewhere, between those on offer here. Knowledge brings in no other setting."""
        for (key, value), prior in self.priors.items():
            own = [action for action in offered if action.key == key and action.domain != "communication"]
            sizes = [n for n in map(number, (self.original.get(key), *(a.value for a in own))) if n is not None]
            size = number(value)
            if own and sizes and size and prior.gain > 0 and size not in sizes and min(sizes) < size < max(sizes):
                yield own[-1].model_copy(update={"value": value, "why": prior.lesson})

    def _possible(self, action: Action) -> bool:
        changes = self._state.changes(action.settings)
        frozen = self._state.spec.goal.frozen and any(map(self._state.frozen, changes))
        return action.key in changes and not frozen

    def _grid(self) -> Grid:
        values = defaultdict[str, dict[Value, None]](dict)
        configurations = [action.settings for action in self.actions] + [node.settings for node in self._state.nodes]
        for settings in configurations:
            for key, value in self._state.changes(settings).items():
                values[key][value] = None
        return Grid(tuple(Knob(key, (self.original.get(key, False), *others)) for key, others in values.items()))

    def _without_inert(self) -> dict[int, list[Action]]:
        """What never took effect is tried again only with a prerequisite that it lacked then."""
        usable = dict(self._variants)
        for trial in self._state.trials:
            for key in trial.review.inert if trial.review else ():
                then = self._state.effective(trial.settings).items()
                slot = self.grid.slot_of.get((key, trial.settings[key]))
                if slot in usable:
                    usable[slot] = [action for action in usable[slot] if not action.needs.items() <= then]
        return usable

    def share(self, action: Action) -> float | None:
        """Of the time, that its target takes."""
        return self._profile.share(action.target) if self._profile and action.target else None

    def action(self, key: str, value: Value) -> Action | None:
        variants = self._variants.get(self.grid.slot_of.get((key, value), -1))
        return variants[-1] if variants else None

    def choices(self, cold: bool) -> Mask:
        """The slots that a new configuration may take. `cold` adds actions whose target takes little of the time."""
        chosen: Mask = self.grid.slot_levels == ORIGINAL
        for slot, variants in self._usable.items():
            for action in variants:
                share = self.share(action)
                if cold or share is None or share >= action.opens_at:
                    chosen[[slot, *self._prerequisites(action)]] = True
        return chosen

    def _prerequisites(self, action: Action) -> list[int]:
        """Their slots. One that the user's command meets has a slot only if some action could change it."""
        changes, slot_of = self._state.changes(action.needs), self.grid.slot_of
        spelt = ((key, changes.get(key, self.original.get(key, False))) for key in action.needs)
        return [slot_of[setting] for setting in spelt if setting in slot_of]

    def completed(self, rows: Levels) -> Levels:
        """With the prerequisites of each action in them, and without prerequisites that nothing needs."""
        rows, grid = rows.copy(), self.grid
        needed = np.zeros(rows.shape, dtype=bool)
        for slot, variants in self._usable.items():
            if not any(action.needs for action in variants):
                continue
            lacking = self._holds(rows, [slot]) & ~self._meets_any(rows, variants)
            first = self._prerequisites(variants[0])
            rows[np.ix_(lacking, grid.owners[first])] = grid.slot_levels[first]
            for slots in map(self._prerequisites, variants):
                needed[np.ix_(self._holds(rows, [slot, *slots]), grid.owners[slots])] = True
        rows[self._only_prerequisites[rows + grid.offsets] & ~needed] = ORIGINAL
        return rows

    @cached_property
    def _only_prerequisites(self) -> Mask:
        """The slots that some action needs, and that are no action themselves."""
        slots = {slot for action in self.actions for slot in self._prerequisites(action)} - self._variants.keys()
        return np.isin(np.arange(len(self.grid.slots)), list(slots))

    def allows(self, rows: Levels) -> Mask:
        """Outside every constraint, and with the prerequisites of each action in them."""
        allowed = np.ones(len(rows), dtype=bool)
        for slot, variants in self._usable.items():
            if all(action.needs for action in variants):
                allowed &= ~self._holds(rows, [slot]) | self._meets_any(rows, variants)
        for motion in self._state.motions:
            if motion.status == "accepted" and motion.event.region:
                allowed &= ~self._inside(rows, motion.event.region)
        return allowed

    def _holds(self, rows: Levels, slots: list[int]) -> Mask:
        held: Mask = np.all(rows[:, self.grid.owners[slots]] == self.grid.slot_levels[slots], axis=1)
        return held

    def _meets_any(self, rows: Levels, variants: list[Action]) -> Mask:
        met = np.zeros(len(rows), dtype=bool)
        for action in variants:
            met |= self._holds(rows, self._prerequisites(action))
        return met

    def _inside(self, rows: Levels, region: Region) -> Mask:
        inside = np.ones(len(rows), dtype=bool)
        columns = {knob.key: column for column, knob in enumerate(self.grid.knobs)}
        for condition in region:
            if condition.key in columns:
                column = columns[condition.key]
                holds = [condition.holds({condition.key: value}) for value in self.grid.knobs[column].values]
                inside &= np.array(holds)[rows[:, column]]
            else:
                inside &= condition.holds(self.original)
        return inside

    def actions_for(self, settings: Settings, parent: Settings) -> tuple[Action, ...]:
        """Those that turn the parent into these settings, once what they lack has been taken out of it."""
        effective = self._state.effective(settings).items()
        actions = []
        for key, value in settings.items():
            if parent.get(key) != value:
                variants = self._variants.get(self.grid.slot_of[key, value], [])
                fitting = (action for action in reversed(variants) if action.needs.items() <= effective)
                actions.append(next(fitting, Action(key=key, value=value, category=key)))
        return tuple(actions)
