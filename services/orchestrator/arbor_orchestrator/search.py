"""The search, depth first. The head is the best open node; each free slot screens one more child of it."""

import math

from arbor_orchestrator import comparisons, credit, memory, planning, recipe, tasks
from arbor_orchestrator.belief import Belief
from arbor_orchestrator.choice import Choice, Chooser
from arbor_orchestrator.ending import begin_final
from arbor_orchestrator.planning import Cost
from arbor_orchestrator.turn import WAIT, Decision, Turn
from arbor_schemas.events import Event, NodeClosed, NodeOpened, StopReason
from arbor_schemas.evidence import launches_of, log_score, measured, noise
from arbor_schemas.state import Node, State

_TRIES = 3  # at a screen that can be believed
_SILENCE = 60  # seconds to wait for a specialist
_CLEAR_LOSS = 2.5  # launch noises under the parent
_LOSSY = 0.2  # accuracy risk from which a screen is probed even if it loses, so that the risk is settled
_LARGE, _SETBACKS = 0.3, 2  # a log gain, and the nodes in a row that failed to better it
_DEAR = 3  # times as long as the head's, for a launch of the baseline
_UNPROVABLE = "too little to confirm with what is left"  # this ends the search, which would only find it again


def advance(turn: Turn) -> Decision:
    state = turn.state
    if {trial.order.purpose for trial in state.pending} - {"screen", "calibrate"} or (
        state.pending and not noise(state).freedom
    ):
        return WAIT  # the choice rests on the profile, and on some idea of the noise
    if not state.stop and not turn.aborted and _awaiting_specialist(turn):
        return WAIT
    belief, screening = Belief(state, turn.strict), {trial.order.node for trial in state.pending}
    idle = [node for node in state.open_nodes if node.id not in screening]
    if event := _settle(turn, belief, idle):
        return [event]
    head = _head(belief, idle)
    if event := _backtrack(belief, idle, {head.id, *screening}):
        return [event]
    over = state.stop or (any(node.reason.startswith(_UNPROVABLE) for node in state.nodes) and not _new_patch(state))
    choice = None if over or recipe.is_recipe(head) else _choose(turn, belief, head)
    shortage = _shortage(turn, belief, head)
    if choice and not shortage and not _time_to_keep(turn, belief, head):
        brief, scores, rivals = choice.brief(belief.space), choice.scores, choice.rivals
        return [NodeOpened(node=len(state.nodes), parent=head.id, brief=brief, scores=scores, rivals=rivals)]
    if screening:
        return WAIT
    if idle:
        return [_put_forward(turn, belief, head)]
    if tasks.awaited(turn):
        return WAIT
    reason = "stopped" if state.stop else ((choice or over) and shortage) or "converged"
    return [begin_final(turn, belief.outlook(head.id), reason)]


def _new_patch(state: State) -> bool:
    return any(task.passed and not any(task.key in t.settings for t in state.trials) for task in state.tasks)


def _choose(turn: Turn, belief: Belief, head: Node) -> Choice | None:
    """Once the search slows, it checks what it took on trust. What failed elsewhere comes last of all."""
    chooser = Chooser(turn, belief, head)
    choice = chooser.choose()
    if choice is None or _slowing(turn.state, head):
        choice = chooser.undo_one(credit.unearned(belief, head.settings)) or choice
    if choice is None and (forgiving := memory.forgiving(turn.state)):
        return Chooser(turn, Belief(forgiving, turn.strict), head).choose()
    return choice


def _awaiting_specialist(turn: Turn) -> bool:
    state = turn.state
    unbuilt = any(node.change is None for node in state.open_nodes)
    unheard = not any(offer.epoch == state.epoch and offer.source == "playbook" for offer in state.offers)
    return (unbuilt or unheard) and (not state.offers or turn.now - state.clock < _SILENCE)


def _settle(turn: Turn, belief: Belief, nodes: list[Node]) -> Event | None:
    """Screen the open node that lacks a sound launch, or close the one that cannot have one."""
    state = turn.state
    for node in nodes:
        trials = [t for t in state.trials if t.order.node == node.id and t.settings == node.settings]
        if node.change is None:
            return _revert(node, "no specialist built it")
        if blamed := next((trial for trial in trials if trial.condemned), None):
            return comparisons.close_for(blamed)
        if idle := next((trial.review for trial in trials if trial.review and trial.review.inert), None):
            return _revert(node, "; ".join(finding.detail for finding in idle.findings))
        if motion := state.forbids(node.settings):
            return _revert(node, f"forbidden: {motion.event.reason}")
        if any(map(measured, trials)) or recipe.is_recipe(node):
            continue
        if len(trials) >= _TRIES:
            return _revert(node, "no launch of it could be believed")
        return _screen(turn, belief, node)
    return None


def _screen(turn: Turn, belief: Belief, node: Node) -> Event:
    state = turn.state
    assert node.parent is not None and node.opened is not None
    parent = state.nodes[node.parent]
    if state.stop or _shortage(turn, belief, parent, grace=True):
        return _revert(node, "the search ended before it was measured")
    actions = node.opened.brief.actions
    undone = (belief.space.action(key, parent.settings.get(key, "")) for key in node.opened.brief.undo)
    preparing = sum(action.prepare_seconds for action in (*actions, *undone) if action)  # an undo may need a build too
    spare = turn.seconds_left - planning.reserve(turn, belief.outlook(parent.id)).seconds
    seconds = min(turn.patience(preparing), spare)
    seen = [log_score(state, trial) for trial in launches_of(state, parent.settings)]
    lossy = any(action.accuracy_risk >= _LOSSY for action in actions)
    floor = math.exp(min(seen) - _CLEAR_LOSS * belief.noise) if seen and not lossy else None
    return turn.order(node.id, "screen", seconds, probe=True, thorough=turn.strict, sweep=turn.strict, floor=floor)


def _head(belief: Belief, screened: list[Node]) -> Node:
    if screened and recipe.is_recipe(screened[-1]):
        return screened[-1]
    line = [belief.state.nodes[belief.state.baseline], *screened]
    return line[int(belief.worth([node.settings for node in line], over=line[0].settings)[0].argmax())]


def _backtrack(belief: Belief, screened: list[Node], tips: set[int]) -> NodeClosed | None:
    """Revert what leads neither to the head nor to a screen that is under way."""
    state = belief.state
    needed = {step.id for tip in tips for step in state.path(tip, above=state.baseline)}
    if (node := next((node for node in screened if node.id not in needed), None)) is None:
        return None
    assert node.parent is not None
    ratio = math.exp(belief.worth([node.settings], over=state.nodes[node.parent].settings)[0][0])
    return _revert(node, f"{'another branch did better' if ratio > 1 else 'no gain'}: about {ratio:.2f}x its parent")


def _shortage(turn: Turn, belief: Belief, head: Node, grace: bool = False) -> StopReason | None:
    """Which budget has no room for one more screen. With `grace`, for one that is already chosen."""
    screen = 0 if grace else 1.5 * turn.screen_seconds(head.id)
    needed = planning.reserve(turn, belief.outlook(head.id)).plus(Cost(1, screen))
    if turn.affords(*needed):
        return None
    return "launches" if needed.launches > turn.launches_left else "time"


def _time_to_keep(turn: Turn, belief: Belief, head: Node) -> bool:
    """A large gain has moved the bottleneck. Once the search slows, keep it: a new profile shows where to go on.

    A slow baseline is reason enough. Its launches are due anyway, and no later setback can then cost the gain.
    """
    state, outlook = turn.state, belief.outlook(head.id)
    profile, budget = state.profile(head.id), state.spec.budget
    guided = profile is not None and any(action.target for action in belief.space.actions)
    early = turn.spent < budget.time / 2 and state.launches < budget.launches / 2
    clear = outlook.over_baseline > _LARGE and planning.confirm_pairs(turn, outlook) <= 3
    dear = turn.launch_seconds(state.baseline) > _DEAR * turn.launch_seconds(head.id)
    earned = not credit.unearned(belief, head.settings)
    return _slowing(state, head) and clear and (dear or (guided and early and earned))


def _slowing(state: State, head: Node) -> bool:
    return head.id < len(state.nodes) - len(state.pending) - _SETBACKS


def _put_forward(turn: Turn, belief: Belief, head: Node) -> Event:
    """The search has gone as far as it can: prune the head of what does not help, and confirm it."""
    if comparison := comparisons.begin(turn, belief.outlook(head.id)):
        return recipe.polish(belief, head) or comparison
    ratio = math.exp(belief.outlook(head.id).over_baseline)
    return _revert(head, f"{_UNPROVABLE}: about {ratio:.2f}x the baseline")


def _revert(node: Node, reason: str) -> NodeClosed:
    return NodeClosed(node=node.id, outcome="reverted", reason=reason)
