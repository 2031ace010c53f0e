"""A campaign's state, arranged as the page tells it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from arbor_schemas.analysis import evidence, metrics
from arbor_schemas.events import Gain, KeepProposed
from arbor_schemas.measurements import Run
from arbor_schemas.profiles import Profile
from arbor_schemas.state import Node, Proposal, State, Trial
from arbor_schemas.views import summary


class Speed(NamedTuple):
    """Means over launches."""

    throughput: float  # per device
    ttft: float | None  # of the median request
    tpot: float | None
    launches: int


class Keep(NamedTuple):
    node: int
    against: int
    gain: Gain
    trials: tuple[int, ...]
    steps: list[Node]


def speeds(trials: Sequence[Trial]) -> dict[int | None, Speed]:
    """By concurrency, which is None at a fixed rate. The workload's own comes first."""
    levels = defaultdict[int | None, list[tuple[Run, int]]](list)
    for measurement in (trial.measurement for trial in trials if trial.measurement):
        for run in measurement.runs:
            levels[run.concurrency].append((run, max(1, measurement.devices)))
    return {level: _speed(runs) for level, runs in levels.items()}


def speed(trials: Sequence[Trial]) -> Speed | None:
    return next(iter(speeds(trials).values()), None)


def _speed(runs: Sequence[tuple[Run, int]]) -> Speed:
    def median(name: str) -> float | None:
        times = [time for run, _ in runs if (time := metrics.latency(run, f"{name}_p50")) is not None]
        return fmean(times) if times else None

    throughput = fmean(metrics.throughput(run) / devices for run, devices in runs)
    return Speed(throughput, median("ttft"), median("tpot"), len(runs))


def ended(trial: Trial) -> float:
    """Seconds into the campaign, but for any wait for a device."""
    return trial.ordered_at + (trial.measurement.seconds if trial.measurement else 0)


class Facts:
    def __init__(self, state: State) -> None:
        self.state = state
        self.ratios = [row["ratio"] for row in summary.node_rows(state)]
        self.outcomes = Counter(node.outcome for node in state.nodes)
        self.trials = defaultdict[int, list[Trial]](list)
        for trial in state.trials:
            self.trials[trial.order.node].append(trial)

    @cached_property
    def final(self) -> list[evidence.Pair]:
        result = self.state.result
        if result is None or result.comparison is None:
            return []
        return evidence.pairs(self.state, self.state.comparisons[result.comparison])

    @cached_property
    def set_aside(self) -> tuple[list[Trial], float | None]:
        """Of the final comparison, and its ratio with them."""
        result = self.state.result
        if result is None or result.comparison is None:
            return [], None
        final = self.state.comparisons[result.comparison]
        return evidence.set_aside(self.state, final), evidence.ratio_of_all(self.state, final)

    @cached_property
    def votes(self) -> dict[int, list[Proposal]]:
        """By node: on the keeps of paths that it is part of, and on handing it back."""
        votes = defaultdict[int, list[Proposal]](list)
        for proposal in self.state.proposals:
            if isinstance(event := proposal.event, KeepProposed):
                nodes = [node.id for node in self._keep(event).steps]
            else:
                nodes = [event.node]
            for node in nodes:
                votes[node].append(proposal)
        return votes

    @cached_property
    def keeps(self) -> list[Keep]:
        """Those that stand."""
        approved = (proposal.event for proposal in self.state.proposals if proposal.status == "approved")
        keeps = {keep.node: keep for keep in (self._keep(e) for e in approved if isinstance(e, KeepProposed))}
        return [keeps[node] for node in self.state.keeps]

    def _keep(self, event: KeepProposed) -> Keep:
        compared = self.state.comparisons[event.comparison]
        steps = self.state.path(compared.node, compared.against)
        if steps[0].parent != compared.against:  # a rollback has since moved the path, which is now another change
            steps = steps[-1:]
        return Keep(compared.node, compared.against, event.gain, event.trials, steps)

    def fresh(self, node: int) -> list[Trial]:
        """A configuration's sound launches, without the screens, which are chosen by their luck."""
        launches = evidence.launches_of(self.state, self.state.nodes[node].settings)
        return [trial for trial in launches if trial.order.purpose in ("calibrate", "confirm", "final")]

    @cached_property
    def profiles(self) -> dict[int, Profile]:
        """A launch is profiled before the Critic has seen it, so some profiles are of what it then refused."""
        sound = [(t.order.node, t.measurement) for t in self.state.trials if t.verdict == "sound"]
        return {node: seen.profile for node, seen in sound if seen and seen.profile}

    def time(self) -> list[tuple[str, int, float]]:
        """The launches and seconds of each purpose."""
        seconds = defaultdict[str, list[float]](list)
        for trial in self.state.trials:
            if trial.measurement:
                seconds[trial.order.purpose].append(trial.measurement.seconds)
        return [(purpose, len(each), sum(each)) for purpose, each in seconds.items()]

    def tokens(self) -> list[tuple[str, int, int]]:
        """The calls and tokens of each purpose and model."""
        tokens = defaultdict[str, list[int]](list)
        for call in self.state.calls.values():
            use = f"{call.made.purpose} ({call.made.model})" if call.made else "reserved, with no answer"
            tokens[use].append(call.tokens)
        return [(use, len(each), sum(each)) for use, each in sorted(tokens.items())]
