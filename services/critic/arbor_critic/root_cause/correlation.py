"""Failures across actions. When different ones fail alike, checks find out whether a setting they share is to blame."""

from collections.abc import Iterator
from typing import NamedTuple

from arbor_critic.root_cause.constraints import ERRATIC_CAUSES, exact_region
from arbor_critic.root_cause.failures import refused_to_start
from arbor_schemas.analysis import faults
from arbor_schemas.events import CheckRequested, Event, MotionRaised
from arbor_schemas.settings import Settings, describe
from arbor_schemas.state import State, Trial

_MAX_FALSE_LEADS = 3  # after this many, each failure is put down to its own action


class CheckResult(NamedTuple):
    without: set[str]  # the settings that the check left out
    worked: bool | None  # None until the check has been answered


def trace_shared_cause(state: State) -> Iterator[Event]:
    """The next step in tracing the latest erratic crash to a setting that it shares with an earlier one."""
    crashes = []
    false_leads = 0
    for trial in _erratic_crashes(state):
        results = _check_results(state, trial)
        if any(result.worked is None for result in results):
            return
        if results and not results[0].worked:  # it failed without the shared settings too
            false_leads += 1
        else:
            crashes.append(trial)
    if not crashes or false_leads >= _MAX_FALSE_LEADS:
        return
    *earlier_crashes, latest = crashes
    for earlier in reversed(earlier_crashes):
        if earlier.broken_rules != latest.broken_rules:
            continue
        if shared := _shared_settings(state, latest, earlier):
            yield from _bisect(state, latest, earlier, shared)
            return


def _erratic_crashes(state: State) -> Iterator[Trial]:
    """The crashed screens that nothing explains yet."""
    host_crashes = faults.crashes_caused_by_host(state)
    for trial in state.trials:
        if trial.verdict == "crashed" and trial.order.purpose == "screen" and trial.broken_rules & ERRATIC_CAUSES:
            explained = trial.id in host_crashes or state.forbidding_motion(trial.settings) or refused_to_start(trial)
            if not explained:
                yield trial


def _check_results(state: State, trial: Trial) -> list[CheckResult]:
    results = []
    for check in state.checks:
        # A check that leaves out every setting only tests the host.
        if check.trial == trial.id and state.check_settings(check):
            launch = faults.trial_of_check(state, check.check)
            worked = faults.server_answered(launch) if launch and launch.is_evidence else None
            results.append(CheckResult(set(check.without), worked))
    return results


def _shared_settings(state: State, first: Trial, second: Trial) -> Settings:
    """What two trials have in common. Empty unless they are different actions on top of settings that have worked."""
    shared = {key: value for key, value in first.settings.items() if second.settings.get(key) == value}
    only_first = first.settings.keys() - shared
    only_second = second.settings.keys() - shared
    different_actions = only_first and only_second and only_first.isdisjoint(only_second)
    has_worked = any(
        faults.server_answered(trial) and shared.items() <= trial.settings.items() for trial in state.trials
    )
    return shared if different_actions and has_worked else {}


def _bisect(state: State, latest: Trial, earlier: Trial, shared: Settings) -> Iterator[Event]:
    """Narrows the suspects to one on the latest crash, then checks that the earlier crash needs that one too."""
    suspects = list(shared)
    results = _check_results(state, latest)
    for result in results:
        if result.worked:
            suspects = [key for key in suspects if key in result.without]
        else:
            suspects = [key for key in suspects if key not in result.without]
    if not results:
        yield _check_without(state, latest, suspects)
    elif len(suspects) > 1:
        yield _check_without(state, latest, suspects[: len(suspects) // 2])
    elif suspects and not _check_results(state, earlier):
        yield _check_without(state, earlier, suspects)
    elif suspects:
        [culprit] = suspects
        yield from _motions_against(state, {culprit: shared[culprit]}, evidence=(earlier.id, latest.id))


def _check_without(state: State, trial: Trial, without: list[str]) -> CheckRequested:
    reason = f"different actions have failed alike; does trial {trial.id} work without {', '.join(without)}?"
    return CheckRequested(check=len(state.checks), trial=trial.id, without=tuple(without), reason=reason)


def _motions_against(state: State, culprit: Settings, evidence: tuple[int, ...]) -> Iterator[MotionRaised]:
    """Alternatives under one motion number, of which the first that the fold accepts is written."""
    cause = ", ".join(state.trials[evidence[0]].broken_rules).replace("_", " ")
    motion = MotionRaised(
        motion=len(state.motions),
        region=exact_region(culprit),
        evidence=evidence,
        reproduce=evidence[-1],
        reason=f"different actions fail ({cause}) with {describe(culprit)}, and work without it",
    )
    # Accepting a region rolls back the keeps inside it; naming the keep says so, where the evidence allows that.
    keep = next((node for node in state.keeps if culprit.items() <= state.nodes[node].settings.items()), None)
    if keep is not None:
        yield motion.model_copy(update={"rollback": keep})
    yield motion
