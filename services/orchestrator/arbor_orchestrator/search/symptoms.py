"""What the engine's own metrics say is holding the server back."""

from arbor_schemas.actions import Symptom
from arbor_schemas.analysis.evidence import is_sound_measurement, log_score
from arbor_schemas.measurements import EngineMetrics
from arbor_schemas.state import State

_ROOMY_CACHE = 0.8  # up to this share in use, a cache is no limit
_MANY_PREEMPTIONS = 0.02  # for each request


def symptoms(state: State) -> dict[Symptom, float]:
    """Each symptom's strength from 0 to 1, in the original or in the fastest launch, whichever shows it more.

    The original explains the gains that were found. The fastest launch shows what limits the server next.
    """
    trials = [trial for trial in state.trials if is_sound_measurement(trial)]
    readings = [(trial, trial.measurement.engine_metrics) for trial in trials if trial.measurement]
    readings = [(trial, metrics) for trial, metrics in readings if metrics]
    fastest = max((trial for trial, _ in readings), key=lambda trial: log_score(state, trial), default=None)
    strongest: dict[Symptom, float] = {}
    for trial, metrics in readings:
        if metrics and (trial is fastest or not trial.settings):
            for symptom, strength in strengths(metrics).items():
                strongest[symptom] = max(strength, strongest.get(symptom, 0))
    return strongest


def strengths(metrics: EngineMetrics) -> dict[Symptom, float]:
    fullness = ((metrics.cache_use or 0) - _ROOMY_CACHE) / (1 - _ROOMY_CACHE)
    preempting = (metrics.preemptions or 0) / _MANY_PREEMPTIONS
    full_cache = min(1, max(0, fullness, preempting))
    acceptance = metrics.draft_acceptance
    return {
        "full_cache": full_cache,
        "queue": (metrics.queued or 0) * (1 - full_cache),  # behind a full cache, more slots would not shorten it
        "shared_prefixes": metrics.prefix_hits or 0,
        "accepted_drafts": acceptance or 0,
        "rejected_drafts": 0 if acceptance is None else 1 - acceptance,
    }
