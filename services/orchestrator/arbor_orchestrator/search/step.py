"""One step of the search: settle what has been screened, then try something new, or put the best forward for proof."""

from arbor_orchestrator import tasks
from arbor_orchestrator.proof import comparisons, final, planning
from arbor_orchestrator.proof.planning import Cost
from arbor_orchestrator.search import screening, tree
from arbor_orchestrator.search.answer import Answer
from arbor_orchestrator.search.belief import Belief
from arbor_orchestrator.search.choice import Chooser
from arbor_orchestrator.turn import WAIT, Decision, Turn
from arbor_schemas.analysis.evidence import noise
from arbor_schemas.events import Event, StopReason
from arbor_schemas.settings import BUILD, PATCH
from arbor_schemas.state import ROOT

_SILENCE = 60  # seconds to wait for a specialist
_SLOWER = 1.5  # times the best configuration's launch, that a new one's is allowed for


def advance(turn: Turn) -> Decision:
    if _too_early(turn):
        return WAIT
    state = turn.state
    busy = {trial.order.node for trial in state.pending}
    for node in state.open_nodes:
        if node.id not in busy and (closed := screening.failure(state, node)):
            return [closed]
    event = _Step(turn, busy).next_event()
    return [event] if event else WAIT


def _too_early(turn: Turn) -> bool:
    """A choice rests on the profile, on some idea of the noise, and on what the playbook offers."""
    state = turn.state
    if any(trial.order.purpose not in ("screen", "calibrate") for trial in state.pending):
        return True
    if any(trial.order.purpose == "calibrate" for trial in state.pending) and not noise(state).degrees_of_freedom:
        return True
    if state.stop or turn.aborted:
        return False
    unbuilt = any(node.change is None for node in state.open_nodes)
    unheard = not any(offer.epoch == state.epoch and offer.source == "playbook" for offer in state.offers)
    return (unbuilt or unheard) and (not state.offers or turn.now - state.clock < _SILENCE)


class _Step:
    def __init__(self, turn: Turn, busy: set[int]) -> None:
        self._turn, self._state, self._busy = turn, turn.state, busy
        self._idle = [node for node in turn.state.open_nodes if node.id not in busy]
        self._belief = Belief(turn.state, turn.strict)
        self._answer = Answer(self._belief)
        self._outlook = self._belief.outlook(self._answer.settings)
        self._reserve = planning.reserve(turn, self._outlook)

    def next_event(self) -> Event | None:
        """None to wait."""
        if event := self._screen() or tree.backtrack(self._belief, self._answer, self._idle, self._busy):
            return event
        screens_left = self._screens_left(self._reserve)
        if not self._keep_is_due() and (event := self._try_next(screens_left)):
            return event
        if self._busy:
            return None
        if event := self._put_forward():
            return event
        if tasks.awaited(self._turn):
            return None
        if self._state.baseline == ROOT and (event := self._try_next(self._screens_left(Cost()))):
            return event  # too late for a proof, but the next campaign can start from what these launches show
        return self._end(screens_left)

    def _screen(self) -> Event | None:
        node = next((node for node in self._idle if screening.is_due(self._state, node)), None)
        if node is None:
            return None
        reserve = self._reserve
        if not self._turn.affords(*reserve.plus(Cost(1, 0))) and not self._anything_to_prove():
            reserve = Cost()
        if self._state.stop or not self._turn.affords(*reserve.plus(Cost(1, 0))):
            return tree.unproved(self._state, node)
        seconds = self._turn.seconds_left - (reserve.seconds if self._anything_to_prove() else 0)
        return screening.order(self._turn, self._belief, node, self._answer.settings, seconds)

    def _anything_to_prove(self) -> bool:
        return self._state.baseline != ROOT or planning.confirmation_pairs(self._turn, self._outlook) > 0

    def _screens_left(self, reserve: Cost) -> int:
        turn = self._turn
        if self._state.stop or turn.aborted:
            return 0
        each = max(turn.screen_seconds(self._answer.settings), 1e-3)
        by_time = int((turn.seconds_left - reserve.seconds) / each - (_SLOWER - 1))
        return max(0, min(turn.launches_left - reserve.launches, by_time))

    def _try_next(self, screens_left: int) -> Event | None:
        if not screens_left or not self._belief.grid.knobs:
            return None
        choice = Chooser(self._turn, self._belief, self._answer, screens_left).choose()
        return choice and tree.open_choice(self._belief, choice, self._idle)

    def _keep_is_due(self) -> bool:
        """Specialists work on the baseline's source, so a better build or patch is kept without delay."""
        state, kept = self._state, self._state.nodes[self._state.baseline].settings
        new = [key for key, value in self._answer.settings.items() if kept.get(key) != value]
        rebuilt = any(key.startswith((BUILD, PATCH)) for key in new)
        clear = rebuilt and planning.confirmation_pairs(self._turn, self._outlook) == 1
        return clear and state.patchable and bool(state.specialists) and not self._answer.ablations_wanted

    def _put_forward(self) -> Event | None:
        """Open the answer's confirmation, if the launches that are left could decide it."""
        pairs = planning.confirmation_pairs(self._turn, self._outlook)
        if not pairs:
            return None
        compared = {comparison.node for comparison in self._state.comparisons if comparison.epoch == self._state.epoch}
        for node in self._idle:
            if node.settings == self._answer.settings and node.id not in compared:
                return comparisons.begin(self._state, "confirm", node.id, pairs)
        return tree.open_node(self._belief, self._answer.settings, self._idle, "the best of what has been screened")

    def _end(self, screens_left: int) -> Event:
        if self._idle:
            return tree.unproved(self._state, self._idle[-1])
        reason: StopReason = "converged"
        if self._state.stop:
            reason = "stopped"
        elif not screens_left and self._belief.grid.knobs:
            reason = "launches" if self._turn.launches_left <= self._reserve.launches else "time"
        kept = self._belief.outlook(self._state.nodes[self._state.baseline].settings)
        return final.begin(self._turn, kept, reason)
