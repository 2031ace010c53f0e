"""Whether a launch still answers as the original does. Harmless rounding passes; a damaged model does not."""

import math
from collections.abc import Iterator, Sequence

from arbor_schemas.events import Finding
from arbor_schemas.measurements import Measurement, Probe
from arbor_schemas.metrics import divergence
from arbor_schemas.spec import Accuracy
from arbor_schemas.state import Trial

_OWN_SPREAD = 2  # an original that strays from itself cannot hold others to less than this many times that
_FLIPS = 0.75  # rounding flips about this * sqrt(KL) of the most likely tokens


def damage(original: Sequence[Trial], goal: Accuracy, measurement: Measurement) -> Iterator[Finding]:
    own = [trial.measurement for trial in original if trial.measurement and trial.order.purpose == "calibrate"]
    if measurement.probe and (detail := _strayed([m.probe for m in own if m.probe], goal.max_kl, measurement.probe)):
        yield Finding(rule="accuracy", detail=f"accuracy: {detail}")
    before = next((m.task.score for m in own if m.task), None)
    if measurement.task and before is not None and measurement.task.score < before - abs(before) * goal.max_drop - 1e-9:
        detail = f"accuracy: it scores {measurement.task.score:.4g} on the task, and the original {before:.4g}"
        yield Finding(rule="task", detail=detail)


def _strayed(own: Sequence[Probe], max_kl: float, probe: Probe) -> str | None:
    if (kl := divergence(probe)) is not None:
        limit = max([max_kl, *(_OWN_SPREAD * (divergence(other) or 0) for other in own)])
        return f"KL {kl:.3g} from the original is over the limit of {limit:.3g}" if kl > limit else None
    if not probe.compared:
        return "none of its output could be compared with the original's"
    limit = max(map(_flipped, own), default=0) + _FLIPS * math.sqrt(max_kl)
    detail = f"{_flipped(probe):.0%} of its tokens differ from the original's; the limit is {limit:.0%}"
    return detail if _flipped(probe) > limit else None


def _flipped(probe: Probe) -> float:
    return probe.differed / max(1, probe.compared)
