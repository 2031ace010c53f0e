"""Guardrails on what a change gives up for its speed: frozen settings, devices, limits, accuracy and latency."""

from collections.abc import Collection, Iterator

from arbor_schemas.analysis import accuracy, limits
from arbor_schemas.analysis.evidence import launches_of
from arbor_schemas.analysis.restrictions import Restrictions
from arbor_schemas.events import Finding
from arbor_schemas.measurements import Measurement
from arbor_schemas.state import Comparison, State, Trial


def restricted_change(state: State, trial: Trial, measurement: Measurement) -> Iterator[Finding]:
    """Also what is kept without being frozen: the device count, the limits, and accuracy that cannot be checked."""
    banned = state.banned_changes(trial.settings)  # after its launch, so the change is not at fault
    if frozen := [key for key in state.frozen_changes(trial.settings) if key not in banned]:
        yield Finding(rule="frozen", detail=f"it changes {', '.join(frozen)}, which is frozen")
    for violation in Restrictions(state).violations(trial.settings):
        if violation.is_harm:
            yield Finding(rule=violation.rule, detail=f"it {violation.reason}")


def other_device_count(state: State, trial: Trial, measurement: Measurement) -> Iterator[Finding]:
    """By what the launch took. A survey from an earlier release does not say which flags decide that."""
    originals = {launch.measurement.devices for launch in launches_of(state, {}) if launch.measurement}
    is_other = bool(originals) and measurement.devices not in originals
    if is_other and not Restrictions(state).allows_other_device_count(trial.settings):
        detail = f"it changes the number of devices from {min(originals)} to {measurement.devices}"
        yield Finding(rule="device_count", detail=detail)


def smaller_context(state: State, trial: Trial, measurement: Measurement) -> Iterator[Finding]:
    if Restrictions(state).allows_smaller_context(trial.settings):
        return
    contexts = [launch.measurement.context or 0 for launch in launches_of(state, {}) if launch.measurement]
    original = min(contexts, default=0)
    if measurement.context and measurement.context < original:
        detail = f"a request may hold {measurement.context} tokens, against {original} in the original"
        yield Finding(rule="context", detail=detail)


def lower_accuracy(state: State, trial: Trial, measurement: Measurement) -> Iterator[Finding]:
    return accuracy.accuracy_findings(launches_of(state, {}), state.spec.goal.accuracy, measurement)


def latency_over_limit(state: State, trial: Trial, measurement: Measurement) -> Iterator[Finding]:
    # Only a screen is judged alone. A keep has passed on all its launches, so one unlucky launch does not undo it.
    if trial.order.purpose == "screen":
        for breach in limits.clear_breaches(state, trial):
            yield Finding(rule="latency_limit", detail=_describe_breach(breach))


def limit_objections(state: State, comparison: Comparison, loads: Collection[float] | None = None) -> Iterator[str]:
    """Objections to a keep or a result. A frontier's command is judged at the loads that it is proposed for."""
    return map(_describe_breach, limits.breaches(state, comparison, loads))


def _describe_breach(breach: limits.Breach) -> str:
    where = f"at a load of {breach.load:g}, " if breach.load else ""
    over = f"{where}{breach.name} is {breach.seconds:.3g}s, over the limit of {breach.limit:g}s"
    return f"{over} and worse than the original's {breach.original:.3g}s" if breach.original > breach.limit else over
