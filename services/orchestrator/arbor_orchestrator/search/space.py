"""The search space: the configurations that the actions on offer span, and which of them may be launched.

Several actions can set the same value with different prerequisites. They are that slot's variants.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from arbor_common.optimization.grid import ORIGINAL, Grid, Knob, Levels, Mask
from arbor_orchestrator import suggestions
from arbor_orchestrator.search.profiling import latest_profile
from arbor_orchestrator.search.symptoms import symptoms
from arbor_schemas.actions import Action
from arbor_schemas.analysis.restrictions import Restrictions
from arbor_schemas.analysis.tries import tries
from arbor_schemas.settings import BUILD, Region, Settings, Value, as_number
from arbor_schemas.state import State

_MIN_REBUILD_SECONDS = 120


class Space:
    def __init__(self, state: State) -> None:
        self._state = state
        self._profile = latest_profile(state)
        self._symptoms = symptoms(state)
        self._restrictions = Restrictions(state)
        self._keeps_capacity: dict[bytes, bool] = {}
        self._original = state.effective({})
        self.priors = {(prior.key, prior.value): prior for prior in state.recalled.priors} if state.recalled else {}
        offered = [*state.actions, *suggestions.suggested_actions(state), *self._recalled_actions(state.actions)]
        self._actions = [action for action in offered if self._is_allowed_change(action)]
        self._actions += self._tried_actions()
        self.grid = self._build_grid()
        self._variants: dict[int, list[Action]] = defaultdict(list)
        for action in self._actions:
            self._variants[self.grid.slot_of[action.key, action.value]].append(action)
        self._usable_variants = self._variants_without_inert()

    def action(self, key: str, value: Value) -> Action | None:
        """The latest action on offer that sets this value."""
        slot = self.grid.slot_of.get((key, value))
        return self._variants[slot][-1] if slot in self._variants else None

    def prepare_seconds(self, key: str, value: Value) -> float:
        """Only the playbook says how long a rebuild takes, but anyone's build option needs one."""
        action = self.action(key, value)
        if action is None:
            return 0
        if action.prepare_seconds or not key.startswith(BUILD):
            return action.prepare_seconds
        rebuilds = [other.prepare_seconds for other in self._state.actions if other.key.startswith(BUILD)]
        return max([_MIN_REBUILD_SECONDS, *rebuilds])

    def target_share(self, action: Action) -> float | None:
        """The share of the time that the action's target takes, or the strength of its symptom, if either is known."""
        share = self._profile.share(action.target) if self._profile and action.target else None
        strength = self._symptoms.get(action.symptom) if action.symptom else None
        return max((known for known in (share, strength) if known is not None), default=None)

    def allowed_slots(self, include_cold: bool) -> Mask:
        """The values that a new configuration may take. An action is cold if its target takes little of the time."""
        allowed: Mask = self.grid.slot_levels == ORIGINAL
        for slot, variants in self._usable_variants.items():
            for action in variants:
                share = self.target_share(action)
                if include_cold or share is None or share >= action.opens_at:
                    allowed[[slot, *self._prerequisite_slots(action)]] = True
        return allowed

    def with_prerequisites(self, rows: Levels) -> Levels:
        """Adds to each row the prerequisites that its actions lack, and removes those that nothing needs."""
        grid = self.grid
        rows = rows.copy()
        needed = np.zeros(rows.shape, dtype=bool)
        for slot, variants in self._usable_variants.items():
            if not any(action.needs for action in variants):
                continue
            lacking = self._has_slots(rows, [slot]) & ~self._satisfies_a_variant(rows, variants)
            added = self._prerequisite_slots(variants[0])
            rows[np.ix_(lacking, grid.slot_knobs[added])] = grid.slot_levels[added]
            for prerequisites in map(self._prerequisite_slots, variants):
                uses_variant = self._has_slots(rows, [slot, *prerequisites])
                needed[np.ix_(uses_variant, grid.slot_knobs[prerequisites])] = True
        rows[self._is_only_prerequisite[rows + grid.offsets] & ~needed] = ORIGINAL
        return rows

    def allows(self, rows: Levels) -> Mask:
        """Whether each row has its actions' prerequisites, breaks no restriction, and is in no forbidden region."""
        allowed = self._meets_restrictions(rows)
        for slot, variants in self._usable_variants.items():
            if all(action.needs for action in variants):
                allowed &= ~self._has_slots(rows, [slot]) | self._satisfies_a_variant(rows, variants)
        for motion in self._state.motions:
            if motion.status == "accepted" and motion.event.region:
                allowed &= ~self._is_inside(rows, motion.event.region)
        return allowed

    def actions_between(self, parent: Settings, child: Settings) -> tuple[Action, ...]:
        """The actions that set what the child adds to its parent, or changes in it."""
        effective = self._state.effective(child).items()
        actions = []
        for key, value in child.items():
            if parent.get(key) == value:
                continue
            variants = self._variants.get(self.grid.slot_of[key, value], [])
            satisfied = [action for action in variants if action.needs.items() <= effective]
            actions.append(satisfied[-1] if satisfied else Action(key=key, value=value, category=key))
        return tuple(actions)

    def _recalled_actions(self, offered: list[Action]) -> Iterator[Action]:
        """Numbers that gained in other campaigns, and lie between those on offer. Knowledge adds no other setting."""
        for (key, value), prior in self.priors.items():
            recalled = as_number(value)
            same_knob = [action for action in offered if action.key == key and action.domain != "communication"]
            if not recalled or not same_knob or prior.gain <= 0:
                continue
            values = [self._original.get(key), *(action.value for action in same_knob)]
            numbers = [n for n in map(as_number, values) if n is not None]
            if numbers and recalled not in numbers and min(numbers) < recalled < max(numbers):
                yield same_knob[-1].model_copy(update={"value": value, "why": prior.lesson})

    def _tried_actions(self) -> list[Action]:
        """What the user asked to try, and nobody offers. Unless it fails, the search goes on to combine it."""
        offered = {(action.key, action.value) for action in self._actions}
        failed = {trial.order.node for trial in self._state.trials if trial.blames_change}
        launchable = (
            asked.settings
            for asked in tries(self._state)
            if asked.waiting or (asked.node and asked.node.id not in failed)
        )
        wanted = dict.fromkeys(setting for settings in launchable for setting in settings.items())
        actions = [Action(key=key, value=value, category=key) for key, value in wanted if (key, value) not in offered]
        return [action for action in actions if self._is_allowed_change(action)]

    def _is_allowed_change(self, action: Action) -> bool:
        changes = self._state.changes(action.settings)
        return action.key in changes and not any(self._is_barred(*setting) for setting in changes.items())

    def _is_barred(self, key: str, value: Value) -> bool:
        return self._state.is_frozen(key, value) or self._restrictions.is_unchecked(key, value)

    def _meets_restrictions(self, rows: Levels) -> Mask:
        """Whole rows are judged, since half the tensor parallelism is allowed only with twice the replicas."""
        allowed: Mask = ~self._barred_slots[rows + self.grid.offsets].any(axis=1)
        if self._capacity_knobs.any():
            allowed &= np.array([self._row_keeps_capacity(row) for row in rows * self._capacity_knobs], dtype=bool)
        return allowed

    def _row_keeps_capacity(self, row: Levels) -> bool:
        key = row.tobytes()
        if key not in self._keeps_capacity:
            self._keeps_capacity[key] = not any(self._restrictions.capacity_violations(self.grid.decode(row)))
        return self._keeps_capacity[key]

    @cached_property
    def _barred_slots(self) -> Mask:
        barred = np.array([self._is_barred(*setting) for setting in self.grid.slots], dtype=bool)
        barred[self.grid.offsets] = False  # the user's own values
        return barred

    @cached_property
    def _capacity_knobs(self) -> Mask:
        return np.array([knob.key in self._restrictions.capacity_keys for knob in self.grid.knobs], dtype=bool)

    def _build_grid(self) -> Grid:
        values_by_key = defaultdict[str, dict[Value, None]](dict)  # each inner dict is an ordered set
        configurations = [action.settings for action in self._actions] + [node.settings for node in self._state.nodes]
        for settings in configurations:
            for key, value in self._state.changes(settings).items():
                values_by_key[key][value] = None
        knobs = [Knob(key, (self._original.get(key, False), *values)) for key, values in values_by_key.items()]
        return Grid(tuple(knobs))

    def _variants_without_inert(self) -> dict[int, list[Action]]:
        """A setting that had no effect on the server is tried again only with a prerequisite that it lacked then."""
        usable = dict(self._variants)
        for trial in self._state.trials:
            if not trial.review:
                continue
            for key in trial.review.inert:
                launched_with = self._state.effective(trial.settings).items()
                slot = self.grid.slot_of.get((key, trial.settings[key]))
                if slot in usable:
                    usable[slot] = [action for action in usable[slot] if not action.needs.items() <= launched_with]
        return usable

    def _prerequisite_slots(self, action: Action) -> list[int]:
        """A prerequisite that the user's command already meets has a slot only if some action could change it."""
        changes = self._state.changes(action.needs)
        settings = [(key, changes.get(key, self._original.get(key, False))) for key in action.needs]
        return [self.grid.slot_of[setting] for setting in settings if setting in self.grid.slot_of]

    @cached_property
    def _is_only_prerequisite(self) -> Mask:
        """For each slot, whether some action needs it while no action offers it."""
        needed = {slot for action in self._actions for slot in self._prerequisite_slots(action)}
        return np.isin(np.arange(len(self.grid.slots)), list(needed - self._variants.keys()))

    def _has_slots(self, rows: Levels, slots: list[int]) -> Mask:
        has_all: Mask = np.all(rows[:, self.grid.slot_knobs[slots]] == self.grid.slot_levels[slots], axis=1)
        return has_all

    def _satisfies_a_variant(self, rows: Levels, variants: list[Action]) -> Mask:
        satisfied = np.zeros(len(rows), dtype=bool)
        for action in variants:
            satisfied |= self._has_slots(rows, self._prerequisite_slots(action))
        return satisfied

    def _is_inside(self, rows: Levels, region: Region) -> Mask:
        inside = np.ones(len(rows), dtype=bool)
        columns = {knob.key: column for column, knob in enumerate(self.grid.knobs)}
        for condition in region:
            if condition.key in columns:
                column = columns[condition.key]
                holds_by_level = [condition.holds({condition.key: value}) for value in self.grid.knobs[column].values]
                inside &= np.array(holds_by_level)[rows[:, column]]
            else:
                inside &= condition.holds(self._original)
        return inside
