"""Whether a server keeps its speed under sustained load."""

from statistics import fmean

from arbor_schemas.analysis import metrics
from arbor_schemas.analysis.evidence import calibrations
from arbor_schemas.measurements import Measurement
from arbor_schemas.state import State


def is_too_short(measurement: Measurement) -> bool:
    """Whether the soak ended before a request of the usual length could. It may then have seen nothing but prefill."""
    soak = measurement.soak
    if soak is None or soak.requests or not measurement.runs:
        return False
    return soak.seconds < (metrics.latency(measurement.runs[0], "e2e_mean") or 0)


def sustained_throughput(measurement: Measurement) -> float | None:
    """In the second half of the soak. None without one, or if it was too short."""
    windows = measurement.soak.throughput if measurement.soak and not is_too_short(measurement) else ()
    return fmean(windows[len(windows) // 2 :]) if windows else None


def retention(measurement: Measurement) -> float | None:
    """The sustained throughput, as a share of the timed run's."""
    sustained = sustained_throughput(measurement)
    timed = metrics.throughput(measurement.runs[0]) if measurement.runs else 0
    return sustained / timed if sustained is not None and timed else None


def original_soak(state: State) -> Measurement | None:
    measurements = (trial.measurement for trial in calibrations(state))
    return next((measurement for measurement in measurements if measurement and measurement.soak), None)


def sustained_gain(state: State, measurement: Measurement) -> float | None:
    """The sustained throughput per device over the original's. None at a fixed rate, which sets both.

    None too if the two were soaked at different loads, since the load alone changes the throughput, and for a frontier,
    whose command may not be meant for the load of its soak.
    """
    original = original_soak(state)
    before = sustained_throughput(original) if original else None
    after = sustained_throughput(measurement)
    if not original or not before or after is None or state.spec.workload.rate:
        return None
    if state.spec.goal.metric == "frontier" or measurement.runs[0].load != original.runs[0].load:
        return None
    return (after / measurement.devices) / (before / original.devices)
