"""Which work a profiler should take, and on which of its devices. Every profiler reads the same answer from the log."""

from arbor_profiler.engines import ENGINES
from arbor_schemas.analysis import faults
from arbor_schemas.analysis.evidence import calibrations
from arbor_schemas.protocol.rules.work import unfinished
from arbor_schemas.settings import Settings
from arbor_schemas.state import State, Trial

Group = tuple[str, ...]


def width(state: State, settings: Settings) -> int:
    """The devices that a launch needs. A container gets them all, since its name allows no second beside it."""
    survey = state.survey
    assert survey
    if state.spec.serve.stop:
        return survey.hardware.devices
    return max(1, min(ENGINES[survey.engine].devices(survey, state.effective(settings)), survey.hardware.devices))


def groups(state: State, trial: Trial, pool: Group) -> list[Group]:
    """Where in the pool it could run. A pair takes what its wider arm needs; neighbours have the fastest links."""
    sick = faults.benched(state)
    if bound := state.bound_to(trial) or _wanted(state, trial, state.offered - sick):
        return [bound] if set(bound) <= set(pool) else []
    arms = [trial.settings]
    if trial.order.comparison is not None:
        comparison = state.comparisons[trial.order.comparison]
        arms = [state.nodes[node].settings for node in (comparison.node, comparison.against)]
    size = max(width(state, settings) for settings in arms)
    aligned = (pool[start : start + size] for start in range(0, len(pool) - size + 1, size))
    return [group for group in aligned if sick.isdisjoint(group)]


def _wanted(state: State, trial: Trial, usable: set[str]) -> Group:
    """A check asks about the devices that failed, and calibration is of one device against itself."""
    earlier = calibrations(state)[:1] if trial.order.purpose == "calibrate" else []
    earlier += [state.trials[state.checks[trial.order.check].trial]] if trial.order.check is not None else []
    devices = earlier[0].devices if earlier else ()
    return devices if usable.issuperset(devices) and len(devices) >= width(state, trial.settings) else ()


def owed(state: State, process: str) -> list[str]:
    """What the fold would let this profiler claim, and no other that is still there has."""
    if not state.serves(process):
        return []
    pool = state.profilers[process].offer.devices
    free = (name for name in unfinished(state, "profiler") if _holder(state, name) in (None, process))
    return [name for name in free if not name.startswith("trial/") or _launchable(state, number(name), pool)]


def _holder(state: State, name: str) -> str | None:
    claim = state.claims.get(name)
    return claim.process if claim and claim.process in state.profilers else None


def _launchable(state: State, trial: int, pool: Group) -> bool:
    allowed = not state.paused and state.launches < state.spec.budget.launches
    return (
        allowed and not state.forbids(state.trials[trial].settings) and bool(groups(state, state.trials[trial], pool))
    )


def first_choice(state: State, trial: Trial) -> str | None:
    """The least busy profiler that can run it. The others hold back a moment, so that they need not race for it."""
    load = dict.fromkeys(sorted(state.profilers), 0.0)
    for earlier in state.pending:
        able = [p for p in load if groups(state, earlier, state.profilers[p].offer.devices)]
        chosen = _holder(state, f"trial/{earlier.id}") or min(able, key=load.__getitem__, default=None)
        if earlier.id == trial.id:
            return chosen
        if chosen and earlier.measurement is None:
            load[chosen] += 1 / state.profilers[chosen].offer.slots
    return None


def number(name: str) -> int:
    return int(name.partition("/")[2])
