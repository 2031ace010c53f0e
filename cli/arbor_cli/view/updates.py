"""The progress lines: what happened between two states of a campaign."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from arbor_cli.view import headline, host, measuring, notices, plan, progress, wording
from arbor_cli.view import points as words
from arbor_cli.view.steerings import steering_changes
from arbor_schemas.analysis import evidence, metrics
from arbor_schemas.analysis.soak import is_too_short, retention
from arbor_schemas.events import KeepProposed
from arbor_schemas.measurements import Measurement
from arbor_schemas.settings import describe, describe_region
from arbor_schemas.state import Motion, Node, State, Trial
from arbor_schemas.views import answer, points, summary

T = TypeVar("T")
Name = TypeVar("Name", bound=str)

_MAX_SHARES_SHOWN = 4
_MAX_GOAL_LENGTH = 200


def describe_changes(old: State, new: State) -> list[str]:
    topics = (
        steering_changes,
        _host,
        host.gpu_changes,
        _offers,
        _trials,
        _estimates,
        _votes,
        _nodes,
        _specialists,
        _tasks,
        _next_steps,
    )
    return [line for topic in topics for line in topic(old, new)]


def trial_lines(state: State, trial: Trial) -> Iterator[str]:
    caption = summary.describe_trial(state, trial)
    caption = caption[0].upper() + caption[1:]
    if trial.dropped or not trial.measurement or not trial.review:
        yield f"{caption} was dropped: {trial.dropped}"
        return
    details = [*_figures(state, trial.measurement), trial.review.verdict]
    again = ", judged again by the new accuracy limit" if trial.rejudged else ""
    yield f"{caption}{again}: {', '.join(details)}"
    for reason in trial.measurement.voided:
        yield f"  An earlier launch was void, and was repeated: {reason}"
    if opinion := trial.review.opinion:
        yield f"  The language model's diagnosis: {wording.words(opinion.cause)}. {opinion.reason}"
    if profile := trial.measurement.profile:
        if profile.categories:
            yield f"  Device time: {_largest_shares(profile.categories)}"
        if profile.phases:
            yield f"  Server time: {_largest_shares(profile.phases)}"
        if profile.note:
            yield f"  {profile.note}"
    for finding in trial.review.findings:
        yield f"  {finding.detail}"


def _largest_shares(shares: Mapping[Name, float]) -> str:
    largest = sorted(shares, key=lambda name: -shares[name])[:_MAX_SHARES_SHOWN]
    return ", ".join(f"{name} {shares[name]:.0%}" for name in largest)


def _figures(state: State, measurement: Measurement) -> Iterator[str]:
    if measurement.runs:
        figures = _curve_figures if state.spec.goal.chooses_loads else _fixed_load_figures
        yield from figures(state, measurement)
    kl = metrics.kl_divergence(measurement.probe) if measurement.probe else None
    if kl is not None:
        yield f"KL {kl:.2g}"
    if measurement.task:
        yield f"task score {measurement.task.score:.4g}"
    kept = retention(measurement)
    if measurement.soak and kept is not None:
        yield f"{kept:.0%} of that speed over {wording.duration(max(1, measurement.soak.seconds))}"
    elif is_too_short(measurement):
        yield "a soak shorter than one request (raise workload.soak)"


def _fixed_load_figures(state: State, measurement: Measurement) -> Iterator[str]:
    goal = state.spec.goal
    run = measurement.runs[0]
    score = wording.score(metrics.score(measurement, goal), goal)
    if measurement.devices > 1 and wording.is_rate(goal):
        score += f" on each of {measurement.devices} devices"
    yield f"{words.metric_name(goal)} {score}"
    if goal.metric != "throughput":  # a goodput of 0 does not mean that nothing was served
        throughput = metrics.throughput(run) / max(1, measurement.devices)
        yield f"throughput {wording.number(throughput)} tokens/s per {words.device_name(state)}"
    for name in ("ttft", "tpot"):
        median = metrics.latency(run, f"{name}_p50")
        if median is not None:
            yield f"median {name.upper()} {wording.milliseconds(median)}"
    if goal.limits:
        yield words.limits_verdict(points.run_point(run, measurement.devices, state.spec), state.spec)


def _curve_figures(state: State, measurement: Measurement) -> Iterator[str]:
    spec = state.spec
    device = words.device_name(state)
    curve = points.curve([measurement], spec)
    point = points.run_point(measurement.runs[0], measurement.devices, spec)
    if spec.goal.metric == "capacity":
        label = "capacity" if point["limits_met"] else "no capacity, even at"
        yield f"{label} {words.point_line(point, spec, device)}"
        return
    for end in curve[0], curve[-1]:
        speeds = f"{wording.number(end['throughput'])} tokens/s per {device} and {wording.number(end['user_speed'])}"
        yield f"{speeds} per user at {words.load_text(end['load'], spec)}"
    if spec.goal.limits:
        yield f"limits met up to {words.load_text(point['load'], spec)}" if point["limits_met"] else "limits missed"


def _changed_items(old: Sequence[T], new: Sequence[T]) -> Iterator[tuple[T | None, T]]:
    """Each new or changed item, after its earlier version. The fold replaces only the items that an event changes."""
    if new is old:
        return
    for index, item in enumerate(new):
        before = old[index] if index < len(old) else None
        if before is not item:
            yield before, item


def _host(old: State, new: State) -> Iterator[str]:
    if new.survey and not old.survey:
        yield from measuring.found_lines(new)
    if new.survey and not old.survey and not new.started.url:
        server = " ".join(filter(None, (new.survey.engine, new.survey.version, new.survey.model)))
        hardware = new.survey.hardware
        yield f"Found {server} on {hardware.name or hardware.kind}, with {wording.count(hardware.cores, 'core')}"
        yield from (f"  {line}" for line in host.note_lines(new))
    if new.recalled and new.recalled.sources and not old.recalled:
        campaigns = [f"{name} ({similarity:.0%} similar)" for name, similarity in new.recalled.sources.items()]
        yield f"Using what earlier campaigns learned: {', '.join(campaigns)}"


def _offers(old: State, new: State) -> Iterator[str]:
    for offer in new.offers[len(old.offers) :]:
        yield from plan.offer_lines(offer, old.actions)
        old_notes = {note for earlier in old.offers for note in earlier.notes}
        yield from (f"  {note}" for note in offer.notes if note not in old_notes)


def _trials(old: State, new: State) -> Iterator[str]:
    for before, trial in _changed_items(old.trials, new.trials):
        verdict_changed = trial.verdict != (before.verdict if before else None)
        was_dropped = before is not None and trial.dropped != before.dropped
        if verdict_changed or was_dropped:
            yield from trial_lines(new, trial)


def _estimates(old: State, new: State) -> Iterator[str]:
    """Each is shown once: the budget after the first launch, and the noise when calibration is over."""
    if not evidence.calibrations(old):
        yield from filter(None, [progress.budget_estimate(new), *notices.workload_notices(new)])
    search_began = len(old.nodes) == 1 and len(new.nodes) > 1
    ended_without_search = len(new.nodes) == 1 and new.result and not old.result
    if search_began or ended_without_search:
        yield from filter(None, [progress.noise_estimate(new)])
    if search_began:
        yield from headline.limit_lines(new)


def _votes(old: State, new: State) -> Iterator[str]:
    for _, proposal in _changed_items(old.proposals, new.proposals):
        event = proposal.event
        if isinstance(event, KeepProposed) and proposal.status != "open":
            node = new.comparisons[event.comparison].node
            devices = notices.device_change_suffix(answer.device_change(new, node))
            gain = "" if summary.ratios_mislead(new) else f" at {event.gain}{devices}"
            yield wording.with_reason(f"Keeping #{node}{gain}: {proposal.status}", proposal.reason)
            if proposal.status == "approved":
                yield from (f"  {line}" for line in headline.limit_lines(new)[:1])
    for _, motion in _changed_items(old.motions, new.motions):
        if motion.status != "open":
            yield f"The Critic's motion to {_motion_aim(motion)} is {motion.status}: {motion.event.reason}"


def _motion_aim(motion: Motion) -> str:
    aims = []
    if motion.event.region:
        aims.append(f"forbid {describe_region(motion.event.region)}")
    if motion.event.rollback is not None:
        aims.append(f"roll back #{motion.event.rollback}")
    return " and ".join(aims)


def _nodes(old: State, new: State) -> Iterator[str]:
    if new.started.rival:  # B is not being tried
        return
    for before, node in _changed_items(old.nodes, new.nodes):
        if node.outcome != "open":
            yield f"#{node.id} {node.title}: {wording.words(node.outcome)}, {node.reason}"
        elif node.opened and node.opened.loads:
            if before is None:
                yield f"Proving #{node.id} {node.title} for {words.load_range(node.opened.loads, new.spec)}"
        elif before is None or before.parent != node.parent or before.outcome != "open":  # new, moved or reopened
            yield f"Trying #{node.id} {_planned_title(new, node)}"


def _planned_title(state: State, node: Node) -> str:
    """A brief can name prerequisites that the user's own command already meets. Those are no changes."""
    if node.opened is None or node.change is not None:
        return node.title
    return describe(state.changes(node.opened.brief.applied_to(node.settings))) or node.title


def _specialists(old: State, new: State) -> Iterator[str]:
    just_surveyed = new.survey and not old.survey
    if just_surveyed and new.spec.serve.source and not new.patchable:
        yield "No patches will be tried, since bubblewrap is missing or cannot run here; build options still will be"
    yield from (f"The specialist {name} has joined" for name in new.specialists if name not in old.specialists)
    yield from (f"The specialist {name} has left" for name in old.specialists if name not in new.specialists)


def _tasks(old: State, new: State) -> Iterator[str]:
    for before, task in _changed_items(old.tasks, new.tasks):
        if before is None:
            retry = "" if task.opened.retries is None else f", going on from task {task.opened.retries}"
            yield f"Task {task.id}, for {task.opened.specialist}{retry}: {task.opened.goal[:_MAX_GOAL_LENGTH]}"
        already_shown = len(before.findings) if before else 0
        for finding in task.findings[already_shown:]:
            yield f"Task {task.id}: {finding}"
        if not task.open and (before is None or before.status_text != task.status_text):
            yield f"Task {task.id}: {task.status_text}"


def _next_steps(old: State, new: State) -> Iterator[str]:
    if new.stop != old.stop:
        yield "Stopping now" if new.stop and new.stop.now else "Stopping, after measuring the best result so far"
    for check in new.checks[len(old.checks) :]:
        yield f"The Critic asks for a check: {check.reason}"
    for comparison in new.comparisons[len(old.comparisons) :]:
        label = "Confirming" if comparison.purpose == "confirm" else "Final comparison:"
        pairs = wording.count(comparison.pairs, "pair")
        where = f" at {words.load_range(comparison.loads, new.spec)}" if comparison.loads else ""
        yield f"{label} #{comparison.node} against #{comparison.against}{where}, in {pairs} of launches"
