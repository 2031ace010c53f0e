"""Each baseline is profiled, in a launch of its own."""

from arbor_orchestrator import planning
from arbor_orchestrator.turn import Decision, Turn
from arbor_schemas.state import ROOT

_PATIENCE = 3  # times that of a timed launch: profilers are slow to write
_SMALLEST_BUDGET = 16  # launches; under it, each is needed for the proof


def profile(turn: Turn) -> Decision | None:
    state, node = turn.state, turn.state.baseline
    if state.stop or any(trial.order.purpose == "profile" and trial.order.node == node for trial in state.trials):
        return None
    proof = planning.pairs_cost(turn, node, ROOT, planning.least_final_pairs(turn) + 1)
    affordable = turn.affords(*proof.plus(planning.Cost(1, _PATIENCE * turn.launch_seconds(node))))
    if state.spec.budget.launches < _SMALLEST_BUDGET or not affordable:
        return None
    return [turn.order(node, "profile", min(_PATIENCE * turn.patience(), turn.seconds_left - proof.seconds))]
