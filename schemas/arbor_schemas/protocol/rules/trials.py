"""A trial's life: ordered by the Orchestrator, measured by a profiler, reviewed by the Critic."""

from arbor_schemas import events as e
from arbor_schemas.protocol.rules.base import Sender, find, require, require_claim, require_next
from arbor_schemas.settings import PATCH, Settings
from arbor_schemas.state import ROOT, Comparison, State, Trial


def open_comparison(state: State, event: e.ComparisonOpened) -> State:
    require_next(state.comparisons, event.comparison, "comparison")
    node = find(state.nodes, event.node, "node")
    if event.purpose == "confirm":
        require(node.outcome == "open" and node.change is not None, "the node is not open and built")
    elif state.started.mode == "compare":
        require(node.id != ROOT and node.change is not None, "the node is not the rival")
    else:
        require(node.id == state.baseline != ROOT, "only a kept baseline has a final comparison")
    # A second try at the same comparison would let the Orchestrator choose between them.
    earlier = ((other.purpose, other.node, other.epoch) for other in state.comparisons)
    require((event.purpose, event.node, state.epoch) not in earlier, "already compared")
    if event.loads:
        require(event.purpose == "confirm" and state.spec.goal.metric == "frontier", "only a frontier has parts")
        require(event.loads == tuple(sorted(set(event.loads))), "the loads are out of order")
    against = state.baseline if event.purpose == "confirm" and not event.loads else ROOT
    comparison = Comparison(
        event.comparison, event.purpose, node.id, against, event.pairs, state.epoch, event.stop_reason, event.method
    )
    return state.replace(comparisons=state.comparisons.append(comparison.replace(loads=event.loads)))


def order(state: State, event: e.TrialOrdered) -> State:
    require_next(state.trials, event.trial, "trial")
    require(state.survey, "the host has not been surveyed")
    require((event.comparison is not None) == (event.purpose in ("confirm", "final")), "wrong purpose")
    require((event.motion is not None) == (event.purpose == "reproduce"), "wrong purpose")
    require((event.check is not None) == (event.purpose == "check"), "wrong purpose")
    require(event.purpose != "calibrate" or event.node == ROOT, "only the original is calibrated")
    settings = _settings_to_launch(state, event)
    require(not state.forbidding_motion(settings), "inside a forbidden region")
    require(not state.banned_changes(settings), "banned")
    passed = {task.key for task in state.tasks if task.passed}
    require(all(key in passed for key in settings if key.startswith(PATCH)), "a patch has not passed its gates")
    if event.comparison is not None:
        state = _add_to_comparison(state, find(state.comparisons, event.comparison, "comparison"), event)
    return state.with_trial(Trial(event, settings, state.epoch, state.elapsed, partial=_is_partial(state, event)))


def _is_partial(state: State, event: e.TrialOrdered) -> bool:
    return event.comparison is not None and bool(state.comparisons[event.comparison].loads)


def _settings_to_launch(state: State, event: e.TrialOrdered) -> Settings:
    if event.motion is not None:
        motion = find(state.motions, event.motion, "motion")
        failed = state.trials[motion.event.reproduce]
        require(motion.status == "disputed" and event.node == failed.order.node, "not the disputed fault")
        earlier = (trial for trial in state.trials if trial.order.motion == event.motion)
        require(all(trial.verdict == "faulty" for trial in earlier), "already reproduced")
        return failed.settings
    if event.check is not None:
        check = find(state.checks, event.check, "check")
        require(event.node == state.trials[check.trial].order.node, "not the node in question")
        return state.check_settings(check)
    node = find(state.nodes, event.node, "node")
    require(node.change is not None, "the node is not built")
    return node.settings


def _add_to_comparison(state: State, comparison: Comparison, event: e.TrialOrdered) -> State:
    require(comparison.purpose == event.purpose, "wrong purpose")
    require(comparison.epoch == state.epoch and not comparison.refused, "the comparison is over")
    require(event.node in (comparison.node, comparison.against), "not an arm of the comparison")
    require(not comparison.loads or event.loads == comparison.loads, "not the loads of the comparison")
    require(state.open_proposal is None, "a proposal is open")
    orders = (state.trials[number].order for number in comparison.trials)
    is_repeat = any(other.node == event.node and other.seed == event.seed for other in orders)
    require(not is_repeat, "this arm of the pair has been ordered")
    return state.with_comparison(comparison.replace(trials=(*comparison.trials, event.trial)))


def request_check(state: State, event: e.CheckRequested) -> State:
    require_next(state.checks, event.check, "check")
    require(find(state.trials, event.trial, "trial").measurement, "not measured")
    is_repeat = any(check.trial == event.trial and check.without == event.without for check in state.checks)
    require(not is_repeat, "already asked")
    return state.replace(checks=state.checks.append(event))


def cancel(state: State, event: e.TrialCancelled) -> State:
    trial = find(state.trials, event.trial, "trial")
    require(trial.measurement is None and not trial.dropped, "the trial is over")
    return state.with_trial(trial.replace(dropped=event.reason or "cancelled"))


def finish(state: State, event: e.TrialFinished, sender: Sender) -> State:
    require_claim(state, f"trial/{event.trial}", sender)
    trial = state.trials[event.trial]
    require(trial.measurement is None and not trial.dropped, "the trial is over")
    return state.with_trial(trial.replace(measurement=event.measurement))


def review(state: State, event: e.TrialReviewed) -> State:
    trial = find(state.trials, event.trial, "trial")
    require(trial.measurement and trial.pending, "the trial awaits no review")
    require(event.verdict == "sound" or event.findings, "a verdict needs a finding")
    state = state.with_trial(trial.replace(review=event))
    if event.verdict != "sound":
        return state
    if trial.order.purpose == "calibrate" and state.reference is None and trial.measurement:
        return state.replace(reference=trial.measurement.reference)
    if trial.order.motion is not None:
        motion = state.motions[trial.order.motion]
        if motion.status == "disputed":  # and its fault has just failed to reproduce
            return state.with_motion(motion.replace(status="lapsed", lapsed_by=trial.id))
    return state
