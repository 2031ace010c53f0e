"""How the tree grows. Every open node descends from the baseline through open nodes."""

from arbor_schemas import events as e
from arbor_schemas.protocol.rules.base import Sender, find, require, require_claim, require_next
from arbor_schemas.settings import apply_change
from arbor_schemas.state import Node, State


def offer_actions(state: State, event: e.ActionsOffered) -> State:
    require(event.epoch == state.epoch, "offered for another baseline")
    require(not state.has_offered(event.source), "already offered")
    return state.replace(offers=state.offers.append(event))


def recall_knowledge(state: State, event: e.KnowledgeRecalled) -> State:
    require(state.recalled is None, "already recalled")
    return state.replace(recalled=event)


def record_lessons(state: State, event: e.LessonsDistilled) -> State:
    require(state.lessons is None, "already distilled")
    return state.replace(lessons=event.lessons)


def open_node(state: State, event: e.NodeOpened) -> State:
    require_next(state.nodes, event.node, "node")
    parent = find(state.nodes, event.parent, "parent")
    require(parent.id == state.baseline or parent.outcome == "open", "the parent is closed")
    require(parent.change is not None, "the parent is not built")
    return state.with_node(Node(event.node, parent.id, event, settings=parent.settings))


def record_change(state: State, event: e.ChangeBuilt, sender: Sender) -> State:
    require_claim(state, f"node/{event.node}", sender)
    node = state.nodes[event.node]
    require(node.outcome == "open" and node.change is None, "the node is closed or built")
    return state.with_node(node.replace(change=event.change, settings=apply_change(node.settings, event.change)))


def close_node(state: State, event: e.NodeClosed) -> State:
    node = find(state.nodes, event.node, "node")
    require(node.outcome == "open", "the node is not open")
    require(state.open_proposal is None, "a proposal is open")
    state = state.with_node(node.replace(outcome=event.outcome, reason=event.reason))
    return prune(state, "its parent was closed")


def prune(state: State, reason: str) -> State:
    """Revert the open nodes that no longer descend from the baseline."""
    reachable = {state.baseline}
    for node in state.open_nodes:
        if node.parent in reachable:
            reachable.add(node.id)
        else:
            state = state.with_node(node.replace(outcome="reverted", reason=reason))
    return state


def keep(state: State, node: int, reason: str) -> State:
    """Make `node` the baseline, and keep the whole path to it."""
    for step in state.path(node, above=state.baseline):
        step_reason = reason if step.id == node else f"it led to #{node}"
        state = state.with_node(step.replace(outcome="kept", reason=step_reason))
    state = state.replace(keeps=(*state.keeps, node), epoch=state.epoch + 1)
    return prune(state, "another branch was kept")


def roll_back(state: State, node: int, reason: str) -> State:
    """Return to the keep before `node`. Later keeps reopen on it, since nobody approved them without `node`."""
    later = state.path(state.baseline, above=node)
    state = state.replace(keeps=state.keeps[: state.keeps.index(node)], epoch=state.epoch + 1)
    for step in state.path(node, above=state.baseline):
        state = state.with_node(step.replace(outcome="rolled_back", reason=reason))
    state = prune(state, "its base was rolled back")
    parent = state.nodes[state.baseline]
    for step in later:
        settings = apply_change(parent.settings, step.change or {})
        parent = step.replace(parent=parent.id, settings=settings, outcome="open", reason="")
        state = state.with_node(parent)
    return _restore_final_comparison(state) if state.steerings else state


def _restore_final_comparison(state: State) -> State:
    """The keep that a rollback returns to may have had its final comparison, if a steering made the search go on.

    That one counts again, since a second would be a second chance at a false gain. One that a result rests on is left
    alone: that result stands as it was proved.
    """
    own = [other for other in state.comparisons if other.node == state.baseline and not other.loads]
    in_results = {earlier.result.comparison for earlier in state.reopenings}
    if not own or own[-1].purpose != "final" or own[-1].id in in_results:
        return state
    return state.with_comparison(own[-1].replace(epoch=state.epoch))
