"""Guardrails on a server that is fast in a short run, and slows down or fails under sustained load."""

import math
from collections.abc import Iterator

from arbor_schemas.analysis import evidence, metrics
from arbor_schemas.analysis.soak import retention
from arbor_schemas.events import Finding
from arbor_schemas.measurements import Measurement, Soak
from arbor_schemas.state import State, Trial

_TOLERANCE = 0.05  # in logs, beside what chance explains
_DEVIATIONS = 3
_CLEAR = 2  # times the tolerance; so large a loss is not measured again


def possible_slowdown(state: State, trial: Trial, measurement: Measurement) -> Iterator[Finding]:
    soak = measurement.soak
    if soak is None or not trial.settings:
        return
    if soak.failed and not any(original.soak and original.soak.failed for original in _soaks_of_original(state)):
        yield Finding(rule="soak", detail=f"{soak.failed} of {soak.requests} requests failed under sustained load")
    elif 1 < _excess_loss(state, measurement, soak) <= _CLEAR:
        yield _slowdown(measurement, soak)


def clear_slowdown(state: State, trial: Trial, measurement: Measurement) -> Iterator[Finding]:
    if measurement.soak and _excess_loss(state, measurement, measurement.soak) > _CLEAR:
        yield _slowdown(measurement, measurement.soak)


def _slowdown(measurement: Measurement, soak: Soak) -> Finding:
    detail = f"in {soak.seconds:.0f} s of sustained load it fell to {retention(measurement):.0%} of its timed speed"
    return Finding(rule="soak", detail=detail)


def _excess_loss(state: State, measurement: Measurement, soak: Soak) -> float:
    """How much more speed it lost than the original does, in tolerances."""
    kept = retention(measurement)
    if kept is None:
        return 0
    expected = min([1, *(retention(original) or 1 for original in _soaks_of_original(state))])
    return math.log(expected / max(kept, 1e-6)) / _tolerance(state, measurement, soak)


def _tolerance(state: State, measurement: Measurement, soak: Soak) -> float:
    run = measurement.runs[0]
    noise = math.sqrt(2) * evidence.pooled_noise(state).standard_deviation
    if run.concurrency is None:  # Poisson arrivals, and not the server, set the throughput
        noise = math.hypot(noise, math.sqrt(1 / state.spec.workload.requests + 2 / max(1, soak.requests)))
    # Requests come in waves, and half the soak can hold the prefill of one wave more than its decoding.
    partial_wave = (metrics.latency(run, "e2e_mean") or 0) / soak.seconds
    return _TOLERANCE + _DEVIATIONS * noise + partial_wave


def _soaks_of_original(state: State) -> list[Measurement]:
    measurements = (trial.measurement for trial in evidence.calibrations(state))
    return [measurement for measurement in measurements if measurement and measurement.soak]
