"""The Critic's whole policy: review each launch, act on what the review shows, and vote on each proposal."""

from collections.abc import Iterable
from functools import reduce
from itertools import chain

from arbor_critic.introspection.retries import offer_retries
from arbor_critic.review import review
from arbor_critic.rival_vote import vote_on_ratio
from arbor_critic.root_cause.constraints import forbid_region, lift_constraints
from arbor_critic.root_cause.correlation import trace_shared_cause
from arbor_critic.stability.host_health import watch_host
from arbor_critic.stability.rollback import roll_back_inaccurate_keep, roll_back_unstable_keep
from arbor_critic.votes import vote
from arbor_schemas.analysis.rejudging import due_verdicts
from arbor_schemas.events import Event
from arbor_schemas.protocol.rules.base import Void
from arbor_schemas.protocol.rules.table import dry_run
from arbor_schemas.state import State, Trial


def next_unreviewed_trial(state: State) -> Trial | None:
    """The next trial that has been measured and needs a review."""
    return next((trial for trial in state.pending if trial.measurement), None)


def decide(state: State, log: str = "") -> list[Event]:
    """The events that the Critic should write next. `log` is the server's output in the next trial to review."""
    if state.result:
        return []
    if trial := next_unreviewed_trial(state):
        verdict = review(state, trial, log)
        reviewed = trial.replace(review=verdict)
        # The verdict goes last, or the Orchestrator would choose its next launch before it sees the consequences.
        after = state.with_trial(reviewed)
        return [*_valid(after, _reactions(after, reviewed)), verdict]
    if events := _follow_new_limit(state):
        return events
    if state.open_proposal:
        proposed = state.open_proposal.event
        return [vote_on_ratio(state, proposed) if state.started.rival else vote(state, proposed)]
    return []


def _follow_new_limit(state: State) -> list[Event]:
    """Before any vote. Here too the verdicts go last, since the Orchestrator waits for them."""
    if not state.has_new_accuracy_limit:
        return []
    verdicts = due_verdicts(state)
    after = reduce(dry_run, verdicts, state)
    return [*_valid(after, chain(lift_constraints(after), roll_back_inaccurate_keep(after))), *verdicts]


def _valid(state: State, events: Iterable[Event]) -> list[Event]:
    """Leaves out the events that the fold would void, as repeats or as conflicts."""
    accepted: list[Event] = []
    for event in events:
        try:
            state = dry_run(state, event)
        except Void:
            continue
        accepted.append(event)
    return accepted


def _reactions(state: State, trial: Trial) -> Iterable[Event]:
    if state.started.url:  # its host is not ours to watch
        return ()
    if state.started.mode != "tune":  # there is no search to steer
        return watch_host(state, trial)
    return chain(
        watch_host(state, trial),
        lift_constraints(state),
        roll_back_unstable_keep(state, trial),
        forbid_region(state, trial),
        trace_shared_cause(state),
        offer_retries(state, trial),
    )
