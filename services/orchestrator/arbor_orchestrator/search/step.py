"""One step of the search: finish the open screens, then try a new configuration, or else confirm the best one."""

from functools import partial

from arbor_orchestrator import tasks
from arbor_orchestrator.proof import comparisons, final, planning
from arbor_orchestrator.proof.planning import Cost
from arbor_orchestrator.search import curve_ends, prospects, screening, tree, tries
from arbor_orchestrator.search.best import Best
from arbor_orchestrator.search.choice import Chooser
from arbor_orchestrator.search.stack import Stack
from arbor_orchestrator.search.surrogate import Surrogate
from arbor_orchestrator.turn import WAIT, Decision, Turn
from arbor_schemas.analysis.evidence import pooled_noise
from arbor_schemas.analysis.patches import patch_keys
from arbor_schemas.events import Event, StopReason
from arbor_schemas.settings import BUILD, PATCH, Settings
from arbor_schemas.state import ROOT, Node

_SPECIALIST_TIMEOUT_SECONDS = 60  # for an offer or a built change, since the log's last event
_SPARE_SCREENS = 0.5  # of time, since a new configuration may launch more slowly than the best one

# Shares of the launches that the search of settings leaves to patches.
_STACK_SHARE = 0.5  # at most, for the proof of those that have passed
_TASKS_SHARE = 0.3  # for those that are still being written
_MAX_TASKS_LAUNCHES = 16
_WAIT_TIME_FACTOR = 2  # a stack waits for further patches while this many times its proof's time is left


def advance(turn: Turn) -> Decision:
    if reason := final.stop_reason(turn.state):
        return [_next_part_or_result(turn, reason)]
    if _awaits_measurement(turn) or _awaits_playbook_specialist(turn):
        return WAIT
    state = turn.state
    busy_nodes = {trial.order.node for trial in state.pending}
    for node in state.open_nodes:
        if node.id in busy_nodes:
            continue
        if closed := screening.close_if_failed(state, node):
            return [closed]
    event = _Step(turn, busy_nodes).next_event()
    return [event] if event else WAIT


def affordable_screens(turn: Turn, settings: Settings, reserved: Cost) -> int:
    """One after another, of configurations that take as long as this one."""
    if turn.state.stop or turn.aborted:
        return 0
    screen_seconds = max(turn.screen_seconds(settings), 1e-3)
    by_time = int((turn.seconds_left - reserved.seconds) / screen_seconds - _SPARE_SCREENS)
    by_launches = turn.launches_left - reserved.launches
    return max(0, min(by_launches, by_time))


def _next_part_or_result(turn: Turn, reason: StopReason) -> Event:
    """The search is over, and every proof that has begun has ended."""
    return prospects.open_part(turn, final.main_settings(turn), reason) or final.propose_result(turn, reason)


def _awaits_measurement(turn: Turn) -> bool:
    """A choice needs the profile and some estimate of the noise. It need not wait for other screens."""
    purposes = {trial.order.purpose for trial in turn.state.pending}
    if purposes - {"screen", "calibrate"}:
        return True
    return "calibrate" in purposes and not pooled_noise(turn.state).degrees_of_freedom


def _awaits_playbook_specialist(turn: Turn) -> bool:
    """A choice needs the actions for this baseline. A launch needs its change to be built, after a stop too."""
    state = turn.state
    if turn.aborted:
        return False
    if not state.offers and not state.stop:
        return True
    all_built = all(node.change is not None for node in state.open_nodes)
    if all_built and (state.has_offered("playbook") or state.stop):
        return False
    return turn.now - state.clock < _SPECIALIST_TIMEOUT_SECONDS


class _Step:
    def __init__(self, turn: Turn, busy_nodes: set[int]) -> None:
        self._turn = turn
        self._state = turn.state
        self._baseline = turn.state.nodes[turn.state.baseline].settings
        self._busy_nodes = busy_nodes
        self._idle_nodes = [node for node in turn.state.open_nodes if node.id not in busy_nodes]
        self._surrogate = Surrogate(turn.state, turn.thorough_screens)
        self._best = Best(self._surrogate)
        self._estimate = self._surrogate.estimate(self._best.settings)
        self._reserved_for_parts = prospects.reserved_for_proof(turn, self._surrogate, self._likely_main())
        self._stack = Stack(self._surrogate, self._best.settings)
        self._reserved = planning.reserved_for_proof(turn, self._estimate).plus(self._reserved_for_parts)

    def next_event(self) -> Event | None:
        """None to wait."""
        unscreened = [node for node in self._idle_nodes if screening.needs_screen(self._state, node)]
        if tried := next(filter(tries.is_try, unscreened), None):
            return self._screen(tried)
        if event := self._open_try():
            return event
        if unscreened:
            return self._screen(unscreened[0])
        if event := tree.backtrack(self._state, self._best, self._stack.settings, self._idle_nodes, self._busy_nodes):
            return event
        if event := self._open_new_patch():
            return event

        screens_left = self._screens_left(self._reserved)
        screens_for_settings = self._screens_left(self._reserved.at_least(self._reserved_for_patches()))
        event = None if self._should_keep_early() else self._open_new_node(screens_for_settings)
        if event:
            return event
        if self._busy_nodes or self._stack_awaits_tasks():
            return None
        if event := self._confirm_stack() or self._confirm_best():
            return event
        if tasks.should_wait_for_tasks(self._turn):
            return None
        return self._spend_unused_reserve() or self._end_search(screens_left)

    def _open_try(self) -> Event | None:
        opened = None if self._state.stop else tries.open_next(self._surrogate, self._best.settings)
        if opened is None:
            return None
        screen = Cost(1, self._turn.screen_seconds(self._best.settings))
        return opened if self._turn.affords(*self._reserved_beside_try().plus(screen)) else None

    def _reserved_beside_try(self) -> Cost:
        """As for a patch. With nothing to prove yet, the user's wish comes before a proof that may never be needed."""
        return self._reserved_beside_patch_screen() if self._has_something_to_prove() else Cost()

    def _screen(self, node: Node) -> Event:
        turn = self._turn
        reserved = self._reserved if self._has_something_to_prove() else self._reserved_for_parts
        to_beat = self._best.settings
        is_for_patches = node.opened and not node.opened.scores and patch_keys(node.settings) - self._baseline.keys()
        if tries.is_try(node):
            reserved = self._reserved_beside_try()
        elif is_for_patches:
            reserved = self._reserved_beside_patch_screen()
            to_beat = self._baseline  # it may join the stack though it is not the best, so its accuracy is checked
        if self._state.stop or not turn.affords(reserved.launches + 1, reserved.seconds):
            return tree.revert_unproved(self._state, node)
        max_seconds = turn.seconds_left - reserved.seconds
        return screening.order_screen(turn, self._surrogate, node, to_beat, max_seconds)

    def _open_new_patch(self) -> Event | None:
        settings = self._stack.next_screen
        if settings is None or not self._affords_patch_screen():
            return None
        return tree.open_node(
            self._surrogate, settings, self._idle_nodes, "every patch that passes its gates is launched"
        )

    def _reserved_beside_patch_screen(self) -> Cost:
        """A patch's screen comes before all but the cheapest proof."""
        return planning.min_proof_cost(self._turn, self._best.settings).plus(self._reserved_for_parts)

    def _affords_patch_screen(self) -> bool:
        return self._screens_left(self._reserved_beside_patch_screen()) > 0

    def _reserved_for_patches(self) -> Cost:
        turn = self._turn
        budget = self._state.spec.budget.launches
        screen_seconds = turn.screen_seconds(self._best.settings)
        cost = Cost()
        if self._state.patchable and tasks.should_wait_for_tasks(turn):
            launches = min(int(_TASKS_SHARE * budget), _MAX_TASKS_LAUNCHES)
            cost = Cost(launches, min(launches * screen_seconds, _TASKS_SHARE * self._state.spec.budget.time))
        if self._stack.awaits_proof:
            design = planning.patch_design(turn, self._stack.estimate(), _STACK_SHARE * budget)
            proof = planning.design_cost(turn, self._stack.settings, design) if design else Cost()
            cost = cost.at_least(proof.plus(Cost(1, screen_seconds)))
        return cost.plus(self._reserved_for_parts)

    def _stack_awaits_tasks(self) -> bool:
        """Small gains cost far fewer launches to prove together than one by one."""
        turn = self._turn
        if not self._stack.awaits_proof or not tasks.should_wait_for_tasks(turn) or self._should_keep_early():
            return False
        design = planning.patch_design(turn, self._stack.estimate())
        if design is None or (design.confirmation_pairs == 1 and not self._is_noisy()):
            return False
        proof = planning.design_cost(turn, self._stack.settings, design)
        return self._affords_patch_screen() and turn.affords(0, _WAIT_TIME_FACTOR * proof.seconds)

    def _is_noisy(self) -> bool:
        """Whether a small patch could hardly be proved by itself, once the larger ones have been kept without it."""
        return planning.is_noisy(self._turn, self._estimate)

    def _confirm_stack(self) -> Event | None:
        """Screens the patches together, since they may conflict, and then opens their confirmation."""
        stack = self._stack
        if not stack.awaits_proof or (stack.needs_screen and not self._affords_patch_screen()):
            return None
        design = planning.patch_design(self._turn, stack.estimate())
        if design is None:
            return None
        return self._confirm(
            stack.settings, design.confirmation_pairs, "the best so far, with the patches that may gain"
        )

    def _likely_main(self) -> Settings:
        return self._best.settings if planning.confirmation_pairs(self._turn, self._estimate) else self._baseline

    def _has_something_to_prove(self) -> bool:
        return self._state.baseline != ROOT or planning.confirmation_pairs(self._turn, self._estimate) > 0

    def _screens_left(self, reserved: Cost) -> int:
        return affordable_screens(self._turn, self._best.settings, reserved)

    def _open_new_node(self, screens_left: int) -> Event | None:
        if not screens_left or not self._surrogate.grid.knobs:
            return None
        whole_curve = Chooser(self._turn, self._surrogate, self._best, screens_left).choose
        one_end = partial(curve_ends.choose, self._turn, screens_left)
        if curve_ends.is_due(self._state) and screens_left > self._best.ablations_wanted + 1:
            choice = one_end() or whole_curve()
        else:
            choice = whole_curve() or one_end()
        if choice is None:
            return None
        return tree.open_choice(self._surrogate, choice, self._idle_nodes)

    def _should_keep_early(self) -> bool:
        """Specialists work on the baseline's source, so a clearly better build or patch is kept without delay."""
        if not self._state.patchable or not self._state.specialists:
            return False
        changed = [key for key, value in self._best.settings.items() if self._baseline.get(key) != value]
        if not any(key.startswith((BUILD, PATCH)) for key in changed):
            return False
        if not any(key.startswith(BUILD) for key in changed) and self._is_noisy():
            return False
        is_clear_gain = planning.confirmation_pairs(self._turn, self._estimate) == 1
        return is_clear_gain and not self._best.ablations_wanted

    def _confirm_best(self) -> Event | None:
        """Opens the best configuration's confirmation, if the remaining budget could decide it."""
        pairs = planning.confirmation_pairs(self._turn, self._estimate)
        return self._confirm(self._best.settings, pairs, "the best configuration screened so far") if pairs else None

    def _confirm(self, settings: Settings, pairs: int, reason: str) -> Event | None:
        """Opens the comparison, or first a node for it. After a stop, a node that nobody built is the last."""
        state = self._state
        compared = {comparison.node for comparison in state.comparisons if comparison.epoch == state.epoch}
        for node in self._idle_nodes:
            if node.settings == settings and node.id not in compared:
                return comparisons.open_comparison(state, "confirm", node.id, pairs)
        if state.stop and state.nodes[-1].opened and state.nodes[-1].change is None:
            return None
        return tree.open_node(self._surrogate, settings, self._idle_nodes, reason)

    def _spend_unused_reserve(self) -> Event | None:
        """These screens come too late for a proof, but the next campaign can start from what they show."""
        if self._state.baseline != ROOT:
            return None
        return self._open_new_node(self._screens_left(self._reserved_for_parts))

    def _end_search(self, screens_left: int) -> Event:
        if self._idle_nodes:
            return tree.revert_unproved(self._state, self._idle_nodes[-1])
        reason = self._stop_reason(screens_left)
        if final.has_begun(self._state):  # a steering made the search go on, and the baseline has not moved
            return _next_part_or_result(self._turn, reason)
        if self._state.baseline == ROOT and (part := prospects.open_part(self._turn, {}, reason)):
            return part
        return final.begin(self._turn, self._surrogate.estimate(self._baseline), reason)

    def _stop_reason(self, screens_left: int) -> StopReason:
        if self._state.stop:
            return "stopped"
        if screens_left or not self._surrogate.grid.knobs:
            return "converged"
        return "launches" if self._turn.launches_left <= self._reserved.launches else "time"
