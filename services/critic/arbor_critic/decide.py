"""The Critic's whole policy: review each launch, move against what it condemns, and vote on each proposal."""

from arbor_critic import constraints
from arbor_critic.review import review
from arbor_critic.votes import vote
from arbor_schemas.events import Event
from arbor_schemas.state import State


def decide(state: State) -> list[Event]:
    if state.result:
        return []
    if trial := next((trial for trial in state.trials if trial.pending and trial.measurement), None):
        verdict = review(state, trial)
        # The motion goes first, or the Orchestrator would be choosing its next launch without it.
        return [*constraints.motions(state, trial.but(review=verdict)), verdict]
    if proposal := state.open_proposal:
        return [vote(state, proposal.event)]
    return []
