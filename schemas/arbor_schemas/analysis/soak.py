"""Whether a server keeps its speed under sustained load."""

from statistics import fmean

from arbor_schemas.analysis import metrics
from arbor_schemas.measurements import Measurement


def retention(measurement: Measurement) -> float | None:
    """The throughput in the second half of the soak, as a share of the timed run's. None without a soak."""
    soak = measurement.soak
    if soak is None or not soak.throughput or not measurement.runs:
        return None
    timed = metrics.throughput(measurement.runs[0])
    late_windows = soak.throughput[len(soak.throughput) // 2 :]
    return fmean(late_windows) / timed if timed else None
