"""Failures across actions. When different ones fail alike, checks find out whether a setting they share is to blame."""

from collections.abc import Iterator

from arbor_critic.root_cause.constraints import ERRATIC, exactly
from arbor_critic.root_cause.failures import refused_to_start
from arbor_schemas.analysis import faults
from arbor_schemas.events import CheckRequested, Event, MotionRaised
from arbor_schemas.settings import Settings, describe
from arbor_schemas.state import State, Trial

_FALSE_LEADS = 3  # after which failures are taken at face value


def trace(state: State) -> Iterator[Event]:
    excused = faults.excused(state)
    failed = [t for t in state.trials if t.verdict == "crashed" and t.order.purpose == "screen" and t.rules & ERRATIC]
    failed = [t for t in failed if t.id not in excused and not state.forbids(t.settings) and not refused_to_start(t)]
    leads = {trial.id: _checks(state, trial) for trial in failed}
    own_fault = {number for number, checks in leads.items() if checks and checks[0][1] is False}
    cases = [trial for trial in failed if trial.id not in own_fault]
    if len(own_fault) >= _FALSE_LEADS or any(clean is None for checks in leads.values() for _, clean in checks):
        return
    for other in reversed(cases[:-1]):
        if other.rules == cases[-1].rules and (shared := _shared(state, cases[-1], other)):
            yield from _pursue(state, cases[-1], other, shared)
            return


def _checks(state: State, trial: Trial) -> list[tuple[set[str], bool | None]]:
    """What each check left out, and whether the server then worked. A bare original only tests the host."""
    checks = (check for check in state.checks if check.trial == trial.id and state.check_settings(check))
    answers = ((check, faults.answer(state, check.check)) for check in checks)
    return [(set(check.without), faults.served(t) if t and t.stands else None) for check, t in answers]


def _shared(state: State, one: Trial, other: Trial) -> Settings:
    """Empty unless they are different actions on top of settings that have worked."""
    shared = {key: value for key, value in one.settings.items() if other.settings.get(key) == value}
    own, others = one.settings.keys() - shared, other.settings.keys() - shared
    trusted = any(faults.served(t) and shared.items() <= t.settings.items() for t in state.trials)
    return shared if trusted and own and others and own.isdisjoint(others) else {}


def _pursue(state: State, one: Trial, other: Trial, shared: Settings) -> Iterator[Event]:
    """Halve the suspects on one failure, then clear the other of the last one."""
    keys, checks = list(shared), _checks(state, one)
    for without, clean in checks:
        keys = [key for key in keys if (key in without) == clean]
    if not checks or len(keys) > 1:
        yield _check(state, one, keys[: len(keys) // 2] if checks else keys)
    elif keys and not _checks(state, other):
        yield _check(state, other, keys)
    elif keys:
        yield from _motions(state, (other.id, one.id), {keys[0]: shared[keys[0]]})


def _check(state: State, trial: Trial, without: list[str]) -> CheckRequested:
    reason = f"different actions have failed alike; does trial {trial.id} work without {', '.join(without)}?"
    return CheckRequested(check=len(state.checks), trial=trial.id, without=tuple(without), reason=reason)


def _motions(state: State, evidence: tuple[int, ...], culprit: Settings) -> Iterator[MotionRaised]:
    keep = next((node for node in state.keeps if culprit.items() <= state.nodes[node].settings.items()), None)
    cause = ", ".join(state.trials[evidence[0]].rules).replace("_", " ")
    reason = f"different actions fail ({cause}) with {describe(culprit)}, and work without it"
    # Accepting a region rolls back the keeps inside it; naming the keep says so, where the evidence allows that.
    for rollback in dict.fromkeys((keep, None)):
        number, region = len(state.motions), exactly(culprit)
        yield MotionRaised(
            motion=number, region=region, rollback=rollback, evidence=evidence, reproduce=evidence[-1], reason=reason
        )
