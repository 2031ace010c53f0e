"""The launch of a setting that the user asked to try."""

from arbor_orchestrator.search import tree
from arbor_orchestrator.search.surrogate import Surrogate
from arbor_schemas.analysis.restrictions import Restrictions
from arbor_schemas.analysis.tries import tries
from arbor_schemas.events import NodeOpened
from arbor_schemas.settings import Settings
from arbor_schemas.state import Node


def open_next(surrogate: Surrogate, best: Settings) -> NodeOpened | None:
    asked = next((asked for asked in tries(surrogate.state) if asked.waiting), None)
    if asked is None:
        return None
    opened = tree.open_node(surrogate, _configuration(surrogate, best, asked.settings), [], "you asked to try it")
    return opened.model_copy(update={"answers_try": asked.number})


def is_try(node: Node) -> bool:
    return node.opened is not None and node.opened.answers_try is not None


def _configuration(surrogate: Surrogate, best: Settings, asked: Settings) -> Settings:
    """On the best so far, with what the playbook says it needs. If those do not go together, on less."""
    state = surrogate.state
    restrictions = Restrictions(state)
    alone = state.changes(asked)
    for base in best, state.nodes[state.baseline].settings, {}:
        [row] = surrogate.space.with_prerequisites(surrogate.grid.encode([state.changes(base | asked)]))
        settings = surrogate.grid.decode(row)
        is_allowed = not (state.is_ruled_out(settings) or state.frozen_changes(settings))
        if alone.items() <= settings.items() and is_allowed and not restrictions.violations(settings):
            return settings
    return alone
