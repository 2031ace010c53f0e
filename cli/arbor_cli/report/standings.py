"""What became of each node, as a reader needs it: the log calls a node `reverted` whether it was slow or did harm."""

from collections.abc import Sequence
from typing import Literal

from arbor_schemas.analysis import faults
from arbor_schemas.state import ROOT, Node, State, Trial

Standing = Literal["original", "kept", "open", "left_out", "refused", "crashed", "rolled_back"]


def standing(state: State, node: Node, trials: Sequence[Trial]) -> Standing:
    """`trials` are the node's own."""
    if node.outcome == "baseline":
        return "original"
    if node.outcome in ("open", "reverted") and is_refused(state, node, trials):
        return "refused"
    return "left_out" if node.outcome == "reverted" else node.outcome


def is_refused(state: State, node: Node, trials: Sequence[Trial]) -> bool:
    """Whether its speed is of no use, however high. A kept node can be: it may only have led to the one that counts."""
    if node.id == ROOT:
        return False
    did_harm = any(trial.verdict == "harmful" and faults.is_still_blamed(state, trial) for trial in trials)
    if node.outcome == "kept":
        return did_harm
    vetoed = any(comparison.refused and comparison.node == node.id for comparison in state.comparisons)
    return did_harm or vetoed or state.is_ruled_out(node.settings)
