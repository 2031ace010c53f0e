"""Whether a launch still answers as the original does. Harmless rounding passes; a damaged model does not."""

import math
from collections.abc import Iterator, Sequence

from arbor_schemas.analysis.metrics import kl_divergence
from arbor_schemas.events import Finding
from arbor_schemas.measurements import Measurement
from arbor_schemas.probes import Probe
from arbor_schemas.spec import Accuracy
from arbor_schemas.state import State, Trial

# `arbor audit` judges stored logs by these too, so to tighten one takes a new protocol version.
_OWN_KL_FACTOR = 2  # the KL limit is at least this many times the original's divergence from itself
_FLIP_RATE = 0.75  # rounding changes the most likely token at about this * sqrt(KL) of the positions
_FLIP_SLACK_WITH_KL = 2.5  # widens the limit on changed tokens where KL, the finer test, is available
_MAX_OWN_KL = 0.1  # twice this would pass the damage of 4-bit weights
_MAX_OWN_FLIP_SHARE = 0.5  # beyond this, the tokens that such damage changes are lost among the original's own


def can_detect_damage(state: State) -> bool:
    """Whether the probe or the task could refuse a damaged model. True until the original is seen to vary too much."""
    launches = [trial for trial in state.trials if trial.order.purpose == "calibrate" and trial.verdict == "sound"]
    measurements = [trial.measurement for trial in launches if trial.measurement]
    probes = [measurement.probe for measurement in measurements if measurement.probe]
    scores = [measurement.task.score for measurement in measurements if measurement.task]
    return all(map(_is_steady, probes)) or bool(scores and min(scores))


def _is_steady(probe: Probe) -> bool:
    kl = kl_divergence(probe)
    return (kl is not None and kl <= _MAX_OWN_KL) or _flip_share(probe) <= _MAX_OWN_FLIP_SHARE


def accuracy_findings(original: Sequence[Trial], goal: Accuracy, measurement: Measurement) -> Iterator[Finding]:
    """The ways in which a launch is less accurate than the original's calibration launches."""
    calibrations = [trial.measurement for trial in original if trial.measurement and trial.order.purpose == "calibrate"]
    if measurement.probe:
        original_probes = [launch.probe for launch in calibrations if launch.probe]
        if problem := _probe_problem(measurement.probe, original_probes, goal.max_kl):
            yield Finding(rule="accuracy", detail=f"accuracy: {problem}")
    original_scores = [launch.task.score for launch in calibrations if launch.task]
    if measurement.task and original_scores:
        original_score = min(original_scores)
        lowest_allowed = original_score - abs(original_score) * goal.max_drop - 1e-9
        if measurement.task.score < lowest_allowed:
            scores = f"it scores {measurement.task.score:.4g} on the task, and the original {original_score:.4g}"
            yield Finding(rule="task", detail=f"accuracy: {scores}")


def missing_accuracy_checks(goal: Accuracy, launches: Sequence[Trial]) -> Iterator[str]:
    """The accuracy checks that the goal requires and none of these launches ran."""
    measurements = [trial.measurement for trial in launches if trial.measurement]
    if not any(measurement.probe for measurement in measurements):
        yield "its accuracy was not probed"
    if (goal.dataset or goal.command) and not any(measurement.task for measurement in measurements):
        yield "it was not scored on the task"


def _probe_problem(probe: Probe, original: Sequence[Probe], max_kl: float) -> str | None:
    kl = kl_divergence(probe)
    original_kl = max((kl_divergence(other) or 0 for other in original), default=0)
    kl_limit = max(max_kl, _OWN_KL_FACTOR * original_kl)
    if kl is not None and kl > kl_limit:
        return f"KL {kl:.3g} from the original is over the limit of {kl_limit:.3g}"

    lacks_decode_kl = kl is not None and not probe.decode_kl and any(other.decode_kl for other in original)
    if not probe.compared or lacks_decode_kl:
        return "too little of its output could be compared with the original's"

    # Logprobs can be right while the text is wrong, as when a draft's tokens are accepted too easily.
    slack = 1 if kl is None else _FLIP_SLACK_WITH_KL
    flip_limit = max(map(_flip_share, original), default=0) + _FLIP_RATE * math.sqrt(max_kl) * slack
    if _flip_share(probe) > flip_limit:
        return f"{_flip_share(probe):.0%} of its tokens differ from the original's; the limit is {flip_limit:.0%}"
    return None


def _flip_share(probe: Probe) -> float:
    """The share of positions at which the most likely token is not the original's."""
    return probe.differed / max(1, probe.compared)
