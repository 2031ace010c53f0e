"""Whether a launch still predicts what the original does. Harmless rounding passes; a damaged model does not."""

import math

from arbor_schemas.events import Finding
from arbor_schemas.evidence import calibrations
from arbor_schemas.measurements import Probe
from arbor_schemas.metrics import divergence
from arbor_schemas.state import State

_OWN_SPREAD = 2  # an original that strays from itself cannot hold others to less than this many times that
_FLIPS = 0.75  # rounding flips about this * sqrt(KL) of the most likely tokens


def damage(state: State, probe: Probe) -> Finding | None:
    own = [t.measurement.probe for t in calibrations(state) if t.measurement and t.measurement.probe]
    max_kl = state.spec.goal.accuracy.max_kl
    if (kl := divergence(probe)) is not None:
        limit = max([max_kl, *(_OWN_SPREAD * (divergence(other) or 0) for other in own)])
        detail = f"accuracy: KL {kl:.3g} from the original is over the limit of {limit:.3g}"
        return Finding(rule="accuracy", detail=detail) if kl > limit else None
    if not probe.compared:
        return Finding(rule="accuracy", detail="accuracy: none of its output could be compared with the original's")
    limit = max(map(_flipped, own), default=0) + _FLIPS * math.sqrt(max_kl)
    detail = f"accuracy: {_flipped(probe):.0%} of its tokens differ from the original's; the limit is {limit:.0%}"
    return Finding(rule="accuracy", detail=detail) if _flipped(probe) > limit else None


def _flipped(probe: Probe) -> float:
    return probe.differed / max(1, probe.compared)
