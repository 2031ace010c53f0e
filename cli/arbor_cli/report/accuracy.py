"""Whether a configuration kept the original's accuracy."""

from typing import NamedTuple

from arbor_schemas.analysis import evidence, metrics
from arbor_schemas.analysis.accuracy import accuracy_findings
from arbor_schemas.measurements import Measurement
from arbor_schemas.settings import Settings
from arbor_schemas.state import State
from arbor_schemas.views import summary


class Accuracy(NamedTuple):
    """Each figure is the worst among a configuration's launches."""

    kl: float | None
    top_token_mismatch: float | None  # the share of positions where the most likely token differs
    task_score: float | None
    probes: int
    violations: list[str]  # of the Critic's limits
    retested_scores: list[float]  # task scores that were too low in one launch, which was then repeated


def worst_accuracy(state: State, node: int) -> Accuracy:
    settings = state.nodes[node].settings
    measurements = _judged_measurements(state, settings)
    probes = [measurement.probe for measurement in measurements if measurement.probe]
    divergences = [metrics.kl_divergence(probe) for probe in probes]
    calibrations = evidence.calibrations(state)
    violations: set[str] = set()
    for measurement in measurements:
        violations.update(
            finding.detail for finding in accuracy_findings(calibrations, state.spec.goal.accuracy, measurement)
        )
    return Accuracy(
        kl=max((kl for kl in divergences if kl is not None), default=None),
        top_token_mismatch=max((probe.differed / probe.compared for probe in probes if probe.compared), default=None),
        task_score=min((measurement.task.score for measurement in measurements if measurement.task), default=None),
        probes=len(probes),
        violations=sorted(violations),
        retested_scores=summary.retested_task_scores(state, settings),
    )


def _judged_measurements(state: State, settings: Settings) -> list[Measurement]:
    trials = [trial for trial in state.trials if trial.settings == settings and trial.verdict in ("sound", "harmful")]
    if not settings:  # the original's accuracy is defined by its calibration
        trials = [trial for trial in trials if trial.order.purpose == "calibrate"]
    return [trial.measurement for trial in trials if trial.measurement]
