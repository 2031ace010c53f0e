"""The campaign's health: a keep that turns out unstable, a sick host, a disk that fills."""

from collections.abc import Iterator
from itertools import pairwise, takewhile

from arbor_critic.root_cause.constraints import exactly
from arbor_critic.root_cause.failures import refused_to_start, unproven
from arbor_schemas.analysis import faults
from arbor_schemas.analysis.faults import IN_A_ROW, SICK
from arbor_schemas.events import CampaignPaused, CheckRequested, Event, MotionRaised
from arbor_schemas.state import ROOT, State, Trial

_EXPLAINED_IN_A_ROW = 6  # a bold search does run out of memory a few times over
_LEAST_DISK = 256 << 20


def roll_back(state: State, trial: Trial) -> Iterator[MotionRaised]:
    """Against a keep whose own launch has failed, whatever it gains."""
    kept = state.nodes[state.baseline]
    if kept.id == ROOT or trial.settings != kept.settings or not trial.condemned:
        return
    assert trial.review is not None
    before = state.nodes[(ROOT, *state.keeps)[-2]].settings
    added = {key: value for key, value in kept.settings.items() if before.get(key) != value}
    failed = tuple(
        t.id for t in state.trials if t.order.node == kept.id and t.settings == kept.settings and t.condemned
    )
    reason = f"what was kept is unstable: {trial.review.findings[0].detail}"
    yield MotionRaised(
        motion=len(state.motions),
        region=exactly(added),
        rollback=kept.id,
        evidence=failed,
        reproduce=trial.id,
        reason=reason,
    )


def watch_host(state: State, trial: Trial) -> Iterator[Event]:
    """The one that this trial ran on. No person is called while others can do its work."""
    trials = [t for t in state.trials[state.watched_from :] if t.review and t.devices == trial.devices]
    if not trials or faults.benched(state).intersection(trial.devices):
        return
    if reason := _disk(trials) or _sickness(trials):
        where = f" ({', '.join(trial.devices)})" if state.started.fleet else ""
        yield CampaignPaused(evidence=tuple(t.id for t in trials[-IN_A_ROW:]), reason=reason + where)
    elif _in_doubt(trials) or (trial.settings and "host" in trial.rules and unproven(state, trial)):
        last, reason = trials[-1], "launches keep failing; does the original still work?"
        yield CheckRequested(check=len(state.checks), trial=last.id, without=tuple(last.settings), reason=reason)


def _disk(trials: list[Trial]) -> str | None:
    last = trials[-1].review
    if last and last.diagnosis and any("no space left" in line.lower() for line in last.diagnosis.evidence):
        return f"The disk is full: {last.diagnosis.evidence[0]}. Free some space."
    readings = (trial.measurement.telemetry.disk_free for trial in trials[-IN_A_ROW - 1 :] if trial.measurement)
    free = [reading for reading in readings if reading is not None]
    fall = min(before - after for before, after in pairwise(free)) if len(free) > IN_A_ROW else 0
    if free and free[-1] < max(_LEAST_DISK, 2 * fall):
        pace = f", and each launch takes {fall >> 20} MiB" if fall >> 20 > 0 else ""
        return f"The disk is nearly full: {free[-1] >> 20} MiB are left{pace}. Free some space."
    return None


def _sickness(trials: list[Trial]) -> str | None:
    sick, last = list(takewhile(lambda trial: trial.rules & SICK, reversed(trials))), trials[-1]
    control = last.order.purpose == "check" and not last.settings and "host" in last.rules
    if last.review and (control or len(sick) >= IN_A_ROW):
        return f"The host keeps spoiling launches: {last.review.findings[0].detail}. See to that."
    return None


def _in_doubt(trials: list[Trial]) -> bool:
    """Two launches that look like the host's fault, or several that failed alike whatever was changed."""
    streak = list(takewhile(lambda trial: not faults.served(trial), reversed(trials)))
    if not trials[-1].settings or trials[-1].order.purpose == "check":
        return False
    if len(streak) >= 2 and all("host" in trial.rules for trial in streak[:2]):
        return True
    alike = [trial for trial in streak if trial.verdict == "crashed" and trial.rules == streak[0].rules]
    return bool(alike) and len(alike) % (_EXPLAINED_IN_A_ROW if _explained(alike[0]) else IN_A_ROW) == 0


def _explained(trial: Trial) -> bool:
    """Its own settings are the likeliest cause."""
    diagnosis = trial.review.diagnosis if trial.review else None
    return refused_to_start(trial) or (diagnosis is not None and diagnosis.blame == "direction")
