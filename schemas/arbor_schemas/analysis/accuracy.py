"""Whether a launch still answers as the original does. Harmless rounding passes; a damaged model does not."""

import math
from collections.abc import Iterator, Sequence

from arbor_schemas.analysis.metrics import divergence
from arbor_schemas.events import Finding
from arbor_schemas.measurements import Measurement, Probe
from arbor_schemas.spec import Accuracy
from arbor_schemas.state import Trial

# `arbor audit` judges stored logs by these too, so to tighten one takes a new protocol version.
_OWN_SPREAD = 2  # an original that strays from itself cannot hold others to less than this many times that
_FLIPS = 0.75  # rounding flips about this * sqrt(KL) of the most likely tokens
_BESIDE_KL = 2.5  # times that, where KL is the finer gate


def damage(original: Sequence[Trial], goal: Accuracy, measurement: Measurement) -> Iterator[Finding]:
    own = [trial.measurement for trial in original if trial.measurement and trial.order.purpose == "calibrate"]
    if measurement.probe and (detail := _strayed([m.probe for m in own if m.probe], goal.max_kl, measurement.probe)):
        yield Finding(rule="accuracy", detail=f"accuracy: {detail}")
    before = min((m.task.score for m in own if m.task), default=None)
    if measurement.task and before is not None and measurement.task.score < before - abs(before) * goal.max_drop - 1e-9:
        detail = f"accuracy: it scores {measurement.task.score:.4g} on the task, and the original {before:.4g}"
        yield Finding(rule="task", detail=detail)


def unchecked(goal: Accuracy, launches: Sequence[Trial]) -> Iterator[str]:
    """What a keep's launches have left out."""
    measurements = [trial.measurement for trial in launches if trial.measurement]
    if not any(measurement.probe for measurement in measurements):
        yield "its accuracy was not probed"
    if (goal.dataset or goal.command) and not any(measurement.task for measurement in measurements):
        yield "it was not scored on the task"


def _strayed(own: Sequence[Probe], max_kl: float, probe: Probe) -> str | None:
    kl, limit = divergence(probe), max([max_kl, *(_OWN_SPREAD * (divergence(other) or 0) for other in own)])
    if kl is not None and kl > limit:
        return f"KL {kl:.3g} from the original is over the limit of {limit:.3g}"
    if not probe.compared or (kl is not None and not probe.decode_kl and any(other.decode_kl for other in own)):
        return "too little of its output could be compared with the original's"
    # Logprobs can be right while the text is wrong, as when a draft's tokens are accepted too easily.
    limit = max(map(_flipped, own), default=0) + _FLIPS * math.sqrt(max_kl) * (1 if kl is None else _BESIDE_KL)
    detail = f"{_flipped(probe):.0%} of its tokens differ from the original's; the limit is {limit:.0%}"
    return detail if _flipped(probe) > limit else None


def _flipped(probe: Probe) -> float:
    return probe.differed / max(1, probe.compared)
