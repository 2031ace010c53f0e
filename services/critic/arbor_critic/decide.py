"""The Critic's whole policy: review each launch, act on what that shows, and vote on each proposal."""

from itertools import chain

from arbor_critic.introspection import refinement
from arbor_critic.review import review
from arbor_critic.root_cause import constraints, correlation
from arbor_critic.stability import monitoring
from arbor_critic.votes import vote
from arbor_schemas.events import Event
from arbor_schemas.protocol.rules.base import Void
from arbor_schemas.protocol.rules.table import foresee
from arbor_schemas.state import State, Trial


def unreviewed(state: State) -> Trial | None:
    return next((trial for trial in state.pending if trial.measurement), None)


def decide(state: State, log: str = "") -> list[Event]:
    """`log` is the server's, in the trial that is `unreviewed`."""
    if state.result:
        return []
    if trial := unreviewed(state):
        verdict = review(state, trial, log)
        # The verdict goes last, or the Orchestrator would be choosing its next launch without the rest.
        return [*_consequences(state.with_trial(trial := trial.replace(review=verdict)), trial), verdict]
    if proposal := state.open_proposal:
        return [vote(state, proposal.event)]
    return []


def _consequences(state: State, trial: Trial) -> list[Event]:
    """Those that the fold will accept: the rest have been said already, or give way to an earlier one."""
    said: list[Event] = []
    for event in chain(
        monitoring.watch_host(state, trial),
        constraints.lift(state),
        monitoring.roll_back(state, trial),
        constraints.forbid(state, trial),
        correlation.trace(state),
        refinement.refine(state, trial),
    ):
        try:
            state = foresee(state, event)
        except Void:
            continue
        said.append(event)
    return said
