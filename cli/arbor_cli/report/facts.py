"""The figures and groupings of a campaign's state that the templates and charts need."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from arbor_cli.report.standings import is_refused, standing
from arbor_cli.view import wording
from arbor_schemas.analysis import evidence, metrics
from arbor_schemas.events import Gain, KeepProposed
from arbor_schemas.measurements import Measurement, Run
from arbor_schemas.profiles import Profile
from arbor_schemas.state import Comparison, Motion, Node, Proposal, State, Trial
from arbor_schemas.views import answer, points, summary


class Speed(NamedTuple):
    """Means over launches."""

    throughput: float  # per device
    ttft: float | None  # of the median request
    tpot: float | None
    launches: int


class Keep(NamedTuple):
    gain: Gain
    trials: tuple[int, ...]
    path: list[Node]  # the nodes that it keeps; the last is the one that was measured


class Spending(NamedTuple):
    purpose: str
    times: int  # launches, or calls to a language model
    total: float  # seconds, or tokens


def speed_by_concurrency(trials: Sequence[Trial]) -> dict[int | None, Speed]:
    """The concurrency is None at a fixed rate. The workload's own concurrency comes first."""
    runs = defaultdict[int | None, list[tuple[Run, int]]](list)
    for trial in trials:
        if measurement := trial.measurement:
            for run in measurement.runs:
                runs[run.concurrency].append((run, max(1, measurement.devices)))
    return {concurrency: _mean_speed(runs[concurrency]) for concurrency in runs}


def workload_speed(trials: Sequence[Trial]) -> Speed | None:
    """Without the sweep."""
    return next(iter(speed_by_concurrency(trials).values()), None)


def _mean_speed(runs_and_devices: Sequence[tuple[Run, int]]) -> Speed:
    runs = [run for run, _ in runs_and_devices]
    throughput = fmean(metrics.throughput(run) / devices for run, devices in runs_and_devices)
    return Speed(throughput, _mean_of_medians(runs, "ttft"), _mean_of_medians(runs, "tpot"), len(runs))


def _mean_of_medians(runs: Sequence[Run], latency: str) -> float | None:
    medians = [metrics.latency(run, f"{latency}_p50") for run in runs]
    known = [median for median in medians if median is not None]
    return fmean(known) if known else None


class Facts:
    def __init__(self, state: State) -> None:
        self.state = state
        self.screening_ratios = [row["ratio"] for row in summary.node_rows(state)]  # by node
        self.before, self.after = points.before_and_after(state)
        self.device_change = answer.device_change(state, summary.best_node(state))
        self.ratios_mislead = summary.ratios_mislead(state)
        self.trials_by_node = defaultdict[int, list[Trial]](list)
        for trial in state.trials:
            self.trials_by_node[trial.order.node].append(trial)
        self.standings = [standing(state, node, self.trials_by_node[node.id]) for node in state.nodes]
        self.standing_counts = Counter(self.standings)

    @cached_property
    def counted_ratios(self) -> list[float | None]:
        """By node, the screened ratios that may be drawn: a change that cheats would have the longest bar."""
        return [self.screening_ratios[node.id] if self._speed_counts(node) else None for node in self.state.nodes]

    def _speed_counts(self, node: Node) -> bool:
        has_failed = node.outcome in ("crashed", "rolled_back")
        return not has_failed and not is_refused(self.state, node, self.trials_by_node[node.id])

    @cached_property
    def final_comparison(self) -> Comparison | None:
        result = self.state.result
        if result is None or result.comparison is None:
            return None
        return self.state.comparisons[result.comparison]

    @cached_property
    def final_pairs(self) -> list[evidence.Pair]:
        return evidence.pairs(self.state, self.final_comparison) if self.final_comparison else []

    @cached_property
    def excluded_trials(self) -> list[Trial]:
        """The launches of the final comparison that the Critic judged unreliable."""
        return evidence.excluded_trials(self.state, self.final_comparison) if self.final_comparison else []

    @cached_property
    def exclusion_notice(self) -> str | None:
        if self.final_comparison is None or not self.excluded_trials:
            return None
        launches = wording.launches(len(self.excluded_trials))
        notice = f"The Critic excluded {launches} of the final comparison as unreliable."
        ratio = None if self.ratios_mislead else evidence.ratio_with_excluded(self.state, self.final_comparison)
        return f"{notice} With every timed launch, the ratio would be {wording.ratio(ratio)}." if ratio else notice

    @cached_property
    def unproved_nodes(self) -> set[int]:
        """Those that were kept, but that the result does not include."""
        state = self.state
        return {node.id for node in state.path(state.baseline, above=summary.best_node(state))}

    @cached_property
    def last_failure(self) -> Measurement | None:
        """The failed launch that explains a pause or a failed campaign. An older crash of some change would not."""
        state = self.state
        trials = [state.trials[number] for number in state.paused.evidence[-1:]] if state.paused else state.trials
        measurements = [trial.measurement for trial in trials if trial.measurement]
        return measurements[-1] if measurements and measurements[-1].failure else None

    @cached_property
    def proposals_by_node(self) -> dict[int, list[Proposal]]:
        """The proposals to keep a path that includes the node, or to make the node the result."""
        proposals = defaultdict[int, list[Proposal]](list)
        for proposal in self.state.proposals:
            if isinstance(proposal.event, KeepProposed):
                for node in self._to_keep(proposal.event).path:
                    proposals[node.id].append(proposal)
            else:
                proposals[proposal.event.node].append(proposal)
        return proposals

    @cached_property
    def motions_by_node(self) -> dict[int, list[Motion]]:
        """The motions to roll the node back, or that rest on one of its launches."""
        motions = defaultdict[int, list[Motion]](list)
        for motion in self.state.motions:
            for node in {motion.event.rollback, self.state.trials[motion.event.reproduce].order.node}:
                if node is not None:
                    motions[node].append(motion)
        return motions

    @cached_property
    def keeps(self) -> list[Keep]:
        """The approved keeps that have not been rolled back."""
        by_node = {}
        for proposal in self.state.proposals:
            if proposal.status == "approved" and isinstance(proposal.event, KeepProposed):
                keep = self._to_keep(proposal.event)
                by_node[keep.path[-1].id] = keep
        return [by_node[node] for node in self.state.keeps]

    def _to_keep(self, event: KeepProposed) -> Keep:
        comparison = self.state.comparisons[event.comparison]
        path = self.state.path(comparison.node, comparison.against)
        if path[0].parent != comparison.against:  # a rollback has since moved the node to another path
            path = path[-1:]
        return Keep(event.gain, event.trials, path)

    def unbiased_trials(self, node: int) -> list[Trial]:
        """A configuration's sound launches, without its screenings: a node is selected for a lucky screening."""
        trials = evidence.launches_of(self.state, self.state.nodes[node].settings)
        return [trial for trial in trials if trial.order.purpose in ("calibrate", "confirm", "final")]

    @cached_property
    def profiles_by_node(self) -> dict[int, Profile]:
        """Only of sound launches. A launch is profiled before it is reviewed, so a refused one may have a profile."""
        profiles = {}
        for trial in self.state.trials:
            if trial.verdict == "sound" and trial.measurement and trial.measurement.profile:
                profiles[trial.order.node] = trial.measurement.profile
        return profiles

    def time_spent(self) -> list[Spending]:
        seconds = defaultdict[str, list[float]](list)
        for trial in self.state.trials:
            if trial.measurement:
                seconds[trial.order.purpose].append(trial.measurement.seconds)
        return [Spending(purpose, len(amounts), sum(amounts)) for purpose, amounts in seconds.items()]

    def tokens_spent(self) -> list[Spending]:
        tokens = defaultdict[str, list[int]](list)
        for call in self.state.calls.values():
            purpose = f"{call.record.purpose} ({call.record.model})" if call.record else "reserved, but never answered"
            tokens[purpose].append(call.tokens)
        return [Spending(purpose, len(amounts), sum(amounts)) for purpose, amounts in sorted(tokens.items())]
