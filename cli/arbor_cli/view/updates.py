"""What happened between two states of a campaign, a line for each thing."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from arbor_cli.view import progress
from arbor_cli.view.text import count
from arbor_schemas.analysis import evidence, metrics
from arbor_schemas.events import KeepProposed
from arbor_schemas.measurements import Measurement
from arbor_schemas.settings import describe_region
from arbor_schemas.state import Motion, State, Trial
from arbor_schemas.views import summary

T = TypeVar("T")


def news(old: State, new: State) -> list[str]:
    return [
        line for topic in (_host, _trials, _calibration, _votes, _nodes, _tasks, _plans) for line in topic(old, new)
    ]


def _changed(old: Sequence[T], new: Sequence[T]) -> Iterator[tuple[T | None, T]]:
    """The fold replaces only the items that an event touches."""
    for index, item in enumerate(new if new is not old else ()):
        if (before := old[index] if index < len(old) else None) is not item:
            yield before, item


def _host(old: State, new: State) -> Iterator[str]:
    if (survey := new.survey) and not old.survey:
        served = " ".join(filter(None, (survey.engine, survey.version, survey.model)))
        yield f"Found {served} on {survey.hardware.name or survey.hardware.kind}, with {survey.hardware.cores} cores"
    if new.recalled and not old.recalled and (sources := new.recalled.sources):
        yield f"Recalling {', '.join(f'{name} ({alike:.0%} alike)' for name, alike in sources.items())}"
    for offer in new.offers[len(old.offers) :]:
        told = {note for earlier in old.offers for note in earlier.notes}
        if fresh := {action.name for action in offer.actions} - {action.name for action in old.actions}:
            yield f"The {offer.source} offers {', '.join(fresh) if len(fresh) == 1 else f'{len(fresh)} actions'}"
        yield from (f"  {note}" for note in offer.notes if note not in told)


def _trials(old: State, new: State) -> Iterator[str]:
    for before, trial in _changed(old.trials, new.trials):
        if trial.verdict != (before.verdict if before else None) or (before and trial.dropped != before.dropped):
            yield from trial_lines(new, trial)


def trial_lines(state: State, trial: Trial) -> Iterator[str]:
    caption = "T" + summary.caption(state, trial)[1:]
    if trial.dropped or not (trial.measurement and trial.review):
        yield f"{caption} was dropped: {trial.dropped}"
        return
    yield f"{caption}: {', '.join([*_figures(state, trial.measurement), trial.review.verdict])}"
    if opinion := trial.review.opinion:
        yield f"  The model's view: {opinion.cause.replace('_', ' ')}. {opinion.reason}"
    if profile := trial.measurement.profile:
        yield from (
            f"  Time goes to {_shares(shares.items())}" for shares in (profile.categories, profile.phases) if shares
        )
        yield from (f"  {note}" for note in [profile.note] if note)
    yield from (f"  {finding.detail}" for finding in trial.review.findings)


def _shares(shares: Iterable[tuple[str, float]]) -> str:
    return ", ".join(f"{name} {share:.0%}" for name, share in sorted(shares, key=lambda pair: -pair[1])[:4])


def _figures(state: State, measurement: Measurement) -> Iterator[str]:
    goal = state.spec.goal
    for run in measurement.runs[:1]:
        score = metrics.score(measurement, goal)
        rate = goal.metric in ("throughput", "goodput")
        yield f"{score:.1f} tokens/s" if rate else f"{goal.metric} {1000 / score:.1f} ms"
        for name in ("ttft", "tpot"):
            if (seconds := metrics.latency(run, f"{name}_p50")) is not None:
                yield f"{name.upper()} {1000 * seconds:.1f} ms"
    if measurement.probe and (divergence := metrics.divergence(measurement.probe)) is not None:
        yield f"KL {divergence:.2g}"
    if measurement.task:
        yield f"task score {measurement.task.score:.4g}"


def _calibration(old: State, new: State) -> Iterator[str]:
    if not evidence.calibrations(old):
        yield from filter(None, [progress.buys(new), progress.lighter_load(new)])
    if len(old.nodes) == 1 < len(new.nodes) or (len(new.nodes) == 1 and new.result and not old.result):
        yield from filter(None, [progress.noise(new)])


def _votes(old: State, new: State) -> Iterator[str]:
    for _, proposal in _changed(old.proposals, new.proposals):
        event = proposal.event
        if isinstance(event, KeepProposed) and proposal.status != "open":
            what = f"Keeping #{new.comparisons[event.comparison].node} at {event.gain}"
            yield ": ".join(filter(None, (what, proposal.status, proposal.reason)))
    for _, motion in _changed(old.motions, new.motions):
        if motion.status != "open":
            yield f"The Critic's motion to {_aim(motion)} is {motion.status}: {motion.event.reason}"


def _aim(motion: Motion) -> str:
    region, rollback = motion.event.region, motion.event.rollback
    aims = [f"forbid {describe_region(region)}"] if region else []
    return " and ".join(aims if rollback is None else [*aims, f"roll back #{rollback}"])


def _nodes(old: State, new: State) -> Iterator[str]:
    for before, node in _changed(old.nodes, new.nodes):
        if node.outcome != "open":
            yield f"#{node.id} {node.title}: {node.outcome.replace('_', ' ')}, {node.reason}"
        elif before is None or before.parent != node.parent or before.outcome != "open":
            yield f"Trying #{node.id} {node.title}"


def _tasks(old: State, new: State) -> Iterator[str]:
    if new.survey and not old.survey and new.spec.serve.source and not new.patchable:
        yield "Patches are off, since bubblewrap is missing or cannot run here; build options are still tried"
    yield from (f"The specialist {name} has joined" for name in new.specialists if name not in old.specialists)
    yield from (f"The specialist {name} has left" for name in old.specialists if name not in new.specialists)
    for before, task in _changed(old.tasks, new.tasks):
        if before is None:
            yield f"Task {task.id}, for {task.opened.specialist}: {task.opened.goal[:200]}"
        yield from (f"Task {task.id}: {finding}" for finding in task.findings[len(before.findings) if before else 0 :])
        if not task.open and (before is None or before.fate != task.fate):
            yield f"Task {task.id}: {task.fate}"


def _plans(old: State, new: State) -> Iterator[str]:
    if new.stop != old.stop:
        yield "Stopping now" if new.stop and new.stop.now else "Stopping, once what was found has been measured"
    yield from (f"The Critic asks for a check: {check.reason}" for check in new.checks[len(old.checks) :])
    for comparison in new.comparisons[len(old.comparisons) :]:
        what = "Confirming" if comparison.purpose == "confirm" else "Final comparison:"
        pairs = count(comparison.pairs, "pair")
        yield f"{what} #{comparison.node} against #{comparison.against}, in {pairs} of launches"
