"""Makes a plan with the services' own survey, playbook, knowledge and scoring, on a state that is never logged."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext

from pyrsistent import pvector

from arbor_cli.campaign_file import Campaign
from arbor_cli.commands.campaign.llama_server import with_program_path
from arbor_cli.commands.history.snapshots import read_campaign
from arbor_cli.commands.knowledge_base import load_knowledge
from arbor_cli.commands.planning import earlier, surveying
from arbor_cli.commands.summaries import read_outlines
from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_cli.view import host
from arbor_common.claude.client import model_available
from arbor_orchestrator.knowledge.recall import recall
from arbor_orchestrator.search import preview
from arbor_profiler import dispatch
from arbor_schemas.analysis.evidence import calibrations
from arbor_schemas.measurements import Measurement
from arbor_schemas.settings import describe
from arbor_schemas.state import State
from arbor_schemas.views.knowledge import Experience, remembered_patches
from arbor_schemas.views.plan import Device, Launches, Plan, PlannedAction, ProfileCondition, SkippedAction
from arbor_specialists import playbook
from arbor_specialists.decide import playbook_offer, skipped_actions, warnings


def make_plan(campaign: Campaign, use_knowledge: bool) -> Plan:
    home = Home.locate()
    with Connector.open(home) if home.exists else nullcontext() as connector:  # a plan does not create a home
        outlines = read_outlines(connector) if connector else []
        experiences = load_knowledge(home).experiences if use_knowledge else ()
        spec = campaign.spec if home.credentials else with_program_path(campaign.spec)
        last = _folded(earlier.last_surveyed(spec, outlines))
        if home.credentials:
            surveyed = surveying.in_fleet(spec, last)
        else:
            surveyed = surveying.on_this_host(spec, campaign.secrets, last)
        timed = _folded(earlier.closest_timed(surveyed.state, outlines))
    return plan_for(surveyed, timed, experiences) | {"command_notes": list(campaign.notes)}


def plan_for(surveyed: surveying.Surveyed, timed: State | None, experiences: Sequence[Experience]) -> Plan:
    """`timed` is the campaign whose original tells how long a launch takes."""
    state = surveyed.state
    survey = state.survey
    assert survey
    recalled = recall(state, experiences)
    state = state.replace(offers=pvector([playbook_offer(state)]), recalled=recalled)
    launches = [trial.measurement for trial in calibrations(timed) if trial.measurement] if timed else []
    ranked = preview.rank(state, launches)
    skipped = [*(_ruled_out(entry) for entry in ranked if not entry.score), *map(_skipped, skipped_actions(state))]
    notes = [surveyed.note, *host.note_lines(state), *_notes(state, experiences)]
    if surveyed.origin == "none":  # without the engine's flags and defaults, any other reason would be a guess
        skipped = [skip for skip in skipped if skip["rule"] in ("risk", "frozen")]
    else:
        notes += warnings(state)
    return Plan(
        name=state.spec.name,
        engine=state.spec.serve.engine,
        version=survey.version,
        model=survey.model,
        survey=surveyed.origin,
        surveyed_in=surveyed.campaign,
        devices=list(_devices(state)),
        actions=[_action(state, entry) for entry in ranked if entry.score],
        skipped=skipped,
        budget=_budget(state, timed, launches),
        knowledge=recalled.sources,
        notes=list(filter(None, notes)),
        command_notes=[],
    )


def _folded(campaign: str | None) -> State | None:
    return read_campaign(campaign)[1] if campaign else None


def _devices(state: State) -> Iterator[Device]:
    assert state.survey
    hardware = state.survey.hardware
    for profiler in sorted(state.profilers.values(), key=lambda profiler: profiler.name):
        offer = profiler.offer
        gpus: list[tuple[str | None, bool, bool]] = [
            (gpu.label, gpu.occupied, gpu.device in offer.devices) for gpu in offer.gpus
        ]
        for number, occupied, usable in gpus or [(None, False, True)] * len(offer.devices):
            yield Device(
                name=hardware.name,
                kind=hardware.kind,
                number=number,
                memory=hardware.memory,
                occupied=occupied,
                usable=usable,
                profiler=profiler.name or None,
            )


def _action(state: State, entry: preview.Ranked) -> PlannedAction:
    action = entry.action
    condition = ProfileCondition(target=action.target, symptom=action.symptom, share=action.opens_at)
    return PlannedAction(
        name=describe(state.changes(action.settings)),
        settings=state.changes(action.settings),
        category=action.category,
        why=action.why,
        score=entry.score,
        crash_risk=round(entry.crash_risk, 3),
        accuracy_risk=round(entry.accuracy_risk, 3),
        waits_for=condition if action.opens_at and (action.target or action.symptom) else None,
        lesson=entry.lesson,
    )


def _skipped(skip: playbook.Skip) -> SkippedAction:
    return SkippedAction(name=skip.name, key=skip.key, value=skip.value, rule=skip.rule, reason=skip.reason)


def _ruled_out(entry: preview.Ranked) -> SkippedAction:
    action = entry.action
    failure = "crash" if entry.crash_risk > entry.accuracy_risk else "harm accuracy"
    evidence = f" ({entry.lesson.removeprefix(describe({action.key: action.value}) + ': ')})" if entry.lesson else ""
    reason = f"is all but sure to {failure}{evidence}"
    return SkippedAction(name=action.name, key=action.key, value=action.value, rule="risk", reason=reason)


def _budget(state: State, timed: State | None, launches: Sequence[Measurement]) -> Launches:
    split = preview.split_budget(state, launches)
    return Launches(
        seconds=state.spec.budget.time,
        max_launches=state.spec.budget.launches,
        launches=split.calibration + split.search + split.proof,
        calibration=split.calibration,
        search=split.search,
        proof=split.proof,
        limited_by="time" if split.is_short_of_time else "launches",
        devices_per_launch=dispatch.devices_needed(state, {}) if state.profilers else None,
        side_by_side=split.side_by_side if state.offered else None,
        launch_seconds=round(split.seconds_per_screen, 1) if launches else None,
        timed_in=timed.id if timed else None,
        same_setup=timed is not None and earlier.is_same_setup(state.spec, timed.spec),
    )


def _notes(state: State, experiences: Sequence[Experience]) -> Iterator[str]:
    """On what the run may do that the lists cannot show."""
    spec = state.spec
    for profiler in state.profilers.values():
        if profiler.offer.obstacle:
            yield f"{profiler.name or 'This host'} cannot take a launch now: {profiler.offer.obstacle}."
    if playbook.awaits_loads(state):
        yield (
            f"For {spec.goal.metric}, the first launch shows which loads matter, and the run sizes its actions for "
            "those. Here they are sized for the workload's own load."
        )
    if spec.serve.source:
        remembered = len(remembered_patches(state, experiences))
        again = f" Earlier campaigns kept {remembered}, to be tried again." if remembered else ""
        yield f"Build options follow from the build of serve.source, and patches from the profile.{again}"
    if model_available(state, spec.models.specialist):
        yield "A language model will add ideas of its own once the original has been profiled."
