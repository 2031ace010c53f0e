"""A disk that is full, or soon will be."""

from itertools import pairwise

from arbor_schemas.state import Trial

_MIN_FREE_BYTES = 256 << 20
_MIN_LAUNCHES_LEFT = 2
_TREND_READINGS = 4


def disk_problem(trials: list[Trial]) -> str | None:
    """A message for the user, if the latest of one host's trials show that its disk needs clearing."""
    review = trials[-1].review
    evidence = review.diagnosis.evidence if review and review.diagnosis else ()
    if any("no space left" in line.lower() for line in evidence):  # the operating system's words for ENOSPC
        return f"The disk is full: {evidence[0]}. Free some space."

    readings = (trial.measurement.telemetry.disk_free for trial in trials[-_TREND_READINGS:] if trial.measurement)
    free = [reading for reading in readings if reading is not None]
    bytes_per_launch = 0
    if len(free) == _TREND_READINGS:
        bytes_per_launch = min(before - after for before, after in pairwise(free))
    if not free or free[-1] >= max(_MIN_FREE_BYTES, _MIN_LAUNCHES_LEFT * bytes_per_launch):
        return None
    mib_per_launch = bytes_per_launch >> 20
    rate = f", and each launch takes {mib_per_launch} MiB" if mib_per_launch > 0 else ""
    return f"The disk is nearly full: {free[-1] >> 20} MiB are left{rate}. Free some space."
