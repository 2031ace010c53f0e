"""What is known of the answer's accuracy, and the gains that were refused for accuracy alone."""

import math
from collections.abc import Sequence
from typing import Literal, TypedDict

from arbor_schemas.analysis.accuracy import BACKSTOP_KL, Original, accuracy_findings, flip_allowance, worst_divergence
from arbor_schemas.analysis.evidence import calibrations, is_sound_measurement, launches_of, pooled_noise
from arbor_schemas.measurements import Measurement
from arbor_schemas.settings import Settings
from arbor_schemas.spec import Accuracy
from arbor_schemas.state import State, Trial
from arbor_schemas.views.summary import best_node, score_ratio

Unchecked = Literal["original_varies", "not_probed", "not_scored"]

_ACCURACY_RULES = {"accuracy", "task"}
_MIN_GAIN = 0.01
_KL_LIMITS = (0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.08, 0.15)  # that an offer may name
_DROP_LIMITS = (0.01, 0.02, 0.03, 0.05, 0.1)  # a larger drop is gross damage
_KL_HEADROOM = 1.25  # so that the next launch of the same change passes too


class AccuracySummary(TypedDict):
    """Each figure is the worst among the launches."""

    checked: bool
    reason: Unchecked | None  # why it was not
    checked_by: list[Literal["probe", "task"]]  # those that ran, and could have failed
    violations: list[str]  # of the limits
    kl: float | None
    differed: float | None  # the share of positions at which the most likely token is not the original's
    score: float | None
    original_score: float | None
    context: int | None  # tokens
    batch: int | None


class Offer(TypedDict):
    node: int
    settings: Settings  # those to blame
    gain: float  # a ratio over `against`, from launches that were not paired: unconfirmed
    against: Settings  # the nearest accurate configuration without them; empty for the original
    kl: float | None
    differed: float | None
    score: float | None  # None if it was not scored
    original_score: float | None
    allow: dict[str, float]  # the keys of `goal.accuracy` that would let it pass
    line: str  # the same, for the campaign file


def accuracy_summary(state: State, node: int | None = None) -> AccuracySummary:
    """Of the answer, unless a node is given."""
    settings = state.nodes[best_node(state) if node is None else node].settings
    calibrated = calibrations(state)
    original = Original.of(calibrated)
    measurements = _measurements(_judged_launches(state, settings) if settings else calibrated)
    probes = [measurement.probe for measurement in measurements if measurement.probe]
    score = _lowest_score(measurements)

    checked_by: list[Literal["probe", "task"]] = []
    if probes and original.probe_can_tell:
        checked_by.append("probe")
    if score is not None and original.task_can_tell:
        checked_by.append("task")

    reason: Unchecked | None = None
    if not original.probe_can_tell and not original.task_can_tell:
        reason = "original_varies"
    elif not probes and (settings or not calibrated):  # the original needs no comparison with itself
        reason = "not_probed"
    elif original.task_can_tell and score is None:
        reason = "not_scored"

    telling_probes = probes if original.probe_can_tell else []
    divergence = worst_divergence(telling_probes)
    goal = state.spec.goal.accuracy
    findings = [finding for launch in measurements for finding in accuracy_findings(calibrated, goal, launch)]
    return AccuracySummary(
        checked=reason is None,
        reason=reason,
        checked_by=checked_by,
        violations=sorted({finding.detail for finding in findings}),
        kl=divergence.kl,
        differed=divergence.flip_share if telling_probes else None,
        score=score,
        original_score=original.score,
        context=max((probe.context for probe in telling_probes), default=0) or None,
        batch=max((probe.batch for probe in telling_probes), default=0) or None,
    )


def offers(state: State) -> list[Offer]:
    """The changes that were faster but refused for accuracy alone, and not grossly damaged. Largest gain first."""
    refused = {trial.order.node: trial for trial in state.trials if _was_refused_for_accuracy(trial)}
    answer = state.nodes[best_node(state)].settings
    by_blame: dict[frozenset[object], Offer] = {}
    # The smallest configuration comes first: its gain is most nearly that of the settings to blame.
    for trial in sorted(refused.values(), key=lambda trial: len(trial.settings)):
        offer = _offer(state, trial)
        if offer and not offer["settings"].items() <= answer.items() and not state.banned_changes(offer["settings"]):
            by_blame.setdefault(frozenset(offer["settings"].items()), offer)
    return sorted(by_blame.values(), key=lambda offer: -offer["gain"])


def _was_refused_for_accuracy(trial: Trial) -> bool:
    return trial.verdict == "harmful" and bool(trial.broken_rules & _ACCURACY_RULES)


def _offer(state: State, refused: Trial) -> Offer | None:
    launches = _judged_launches(state, refused.settings)
    if any(trial.verdict == "harmful" and trial.broken_rules - _ACCURACY_RULES for trial in launches):
        return None

    accurate = _accurate_configurations(state, scored="task" in refused.broken_rules)
    parts = [settings for settings in accurate if settings.items() < refused.settings.items()]
    against = max(parts, key=len, default={})
    gain = score_ratio(state, launches, launches_of(state, against))
    if gain is None or math.log(gain) <= max(_MIN_GAIN, pooled_noise(state).standard_deviation):
        return None

    measurements = _measurements(launches)
    allow = _limits_that_allow(state, measurements)
    if not allow:
        return None

    added = {key: value for key, value in refused.settings.items() if (key, value) not in against.items()}
    cleared = {item for settings in accurate for item in settings.items()}
    blamed = {key: value for key, value in added.items() if (key, value) not in cleared}
    probes = [measurement.probe for measurement in measurements if measurement.probe]
    divergence = worst_divergence(probes)
    return Offer(
        node=refused.order.node,
        settings=blamed or added,  # losses that pass one by one can add up
        gain=gain,
        against=against,
        kl=divergence.kl,
        differed=divergence.flip_share if probes else None,
        score=_lowest_score(measurements),
        original_score=Original.of(calibrations(state)).score,
        allow=allow,
        line=_campaign_file_line(allow),
    )


def _accurate_configurations(state: State, scored: bool) -> list[Settings]:
    """Those that passed the probe, and also the task if `scored`, and never failed either."""
    refused = [trial.settings for trial in state.trials if _was_refused_for_accuracy(trial)]
    accurate = []
    for trial in filter(is_sound_measurement, state.trials):
        passed = trial.measurement and (trial.measurement.task if scored else trial.measurement.probe)
        if passed and trial.settings not in refused:
            accurate.append(trial.settings)
    return accurate


def _limits_that_allow(state: State, measurements: Sequence[Measurement]) -> dict[str, float] | None:
    """The least that must be raised for these launches to pass. None for gross damage."""
    calibrated = calibrations(state)
    goal = state.spec.goal.accuracy

    def breaks(rule: str, limits: Accuracy) -> bool:
        findings = (finding for launch in measurements for finding in accuracy_findings(calibrated, limits, launch))
        return any(finding.rule == rule for finding in findings)

    found = worst_divergence([measurement.probe for measurement in measurements if measurement.probe])
    own = worst_divergence(Original.of(calibrated).probes)
    kl = found.kl or 0
    if kl > BACKSTOP_KL or found.flip_share > own.flip_share + flip_allowance(BACKSTOP_KL):
        return None

    kl_limits = [limit for limit in _KL_LIMITS if limit >= kl * _KL_HEADROOM]
    allow = {}
    for rule, key, limits in (("accuracy", "max_kl", kl_limits), ("task", "max_drop", _DROP_LIMITS)):
        if breaks(rule, goal):
            enough = [limit for limit in limits if not breaks(rule, goal.model_copy(update={key: limit}))]
            if not enough:
                return None
            allow[key] = enough[0]
    return allow


def _campaign_file_line(allow: dict[str, float]) -> str:
    pairs = [f"{key}: {limit:.0%}" if key == "max_drop" else f"{key}: {limit:g}" for key, limit in allow.items()]
    return "goal: {accuracy: {" + ", ".join(pairs) + "}}"


def _judged_launches(state: State, settings: Settings) -> list[Trial]:
    trials = (trial for trial in state.trials if trial.settings == settings and trial.verdict in ("sound", "harmful"))
    return [trial for trial in trials if trial.measurement and trial.measurement.runs]


def _measurements(trials: Sequence[Trial]) -> list[Measurement]:
    return [trial.measurement for trial in trials if trial.measurement]


def _lowest_score(measurements: Sequence[Measurement]) -> float | None:
    return min((measurement.task.score for measurement in measurements if measurement.task), default=None)
