"""What a profiler reports of one launch: raw observations, and no judgement."""

from typing import Literal, NamedTuple

from pydantic import Field

from arbor_schemas.model import Model
from arbor_schemas.probes import Probe, TaskScore
from arbor_schemas.profiles import Profile
from arbor_schemas.telemetry import Telemetry

MAX_GENERATOR_BUSY = 0.85  # share of the time; beyond it, answers wait to be read

Stage = Literal["prepare", "start", "load", "probe", "task", "profile"]


class Sample(NamedTuple):
    """One request. Stored as an array, so that thousands fit in an event. Times count from the run's start."""

    sent: float
    first: float | None  # when the first text arrived
    done: float
    asked: int  # output tokens requested
    tokens: int  # output tokens, by the server's `usage`
    chars: int  # of the text that arrived
    prompt_tokens: int
    cached_tokens: int = 0
    error: str | None = None
    early: int = 0  # characters that arrived in the first chunk


class Usage(Model):
    """The use of the host's processor and memory during one run."""

    generator: float = 0  # share of the time for which the load generator was busy
    foreign: float | None = None  # cores that other programs used; unknown if the server runs in a container
    idle: float = 1  # share of the processor
    memory: tuple[int, ...] = ()  # the server's bytes, on host and device: at the start, and after each quarter


class RunTotals(Model):
    """The exact figures of a run whose samples do not all fit in an event."""

    artifact: str  # all the samples
    requests: int
    completed: int
    start: float  # when the first request was sent
    end: float  # when the last answer ended
    tokens: int  # output tokens of the completed requests
    limits: dict[str, float]  # the campaign's, on latencies
    good_tokens: int  # of the requests that each met those limits
    prompt_tokens: int
    cached_tokens: int
    latencies: dict[str, float]  # such as `ttft_p95`, in seconds
    request_seconds: float | None = None  # of a steady run: the durations of all its requests, added up
    queue_growth: float | None = None  # of a steady run


class Run(Model):
    """One timed batch of requests."""

    concurrency: int | None  # None at a fixed rate
    prompts: str  # digest of the prompts and their lengths, equal within a pair
    samples: tuple[Sample, ...]  # in the order of the prompts; with `totals`, only an even selection
    cacheable: int = 0  # prompt tokens shared with other prompts of this launch, so fair to cache
    usage: Usage = Usage()
    totals: RunTotals | None = None
    steady: bool = False  # a load point: the samples come after a ramp-up, and the load went on until they had ended
    rate: float | None = None  # of a load point, in requests a second
    own_lengths: bool = False  # some requests asked for their row's output length, not the workload's
    natural_ends: bool = False  # some answers could end where the model ended them
    shortest_cut: int | None = None  # the fewest tokens at which the server stopped an answer for length, unasked
    turns: float = 1  # requests for each conversation
    prompt_chars: int | None = None  # of a dataset's prompts, as they were sent

    @property
    def load(self) -> float | None:
        """None for a run at the workload's own rate."""
        return self.concurrency or self.rate

    @property
    def requests(self) -> int:
        """How many were sent."""
        return self.totals.requests if self.totals else len(self.samples)

    @property
    def end(self) -> float:
        """When the last answer ended."""
        return self.totals.end if self.totals else max((sample.done for sample in self.samples), default=0)


class Soak(Model):
    """The workload, sent without a pause for long enough to show a server that slows down once its caches are full."""

    seconds: float
    throughput: tuple[float, ...]  # output tokens a second, in equal windows after the ramp-up
    requests: int = 0
    failed: int = 0
    cache_filled: bool | None = None  # whether more tokens passed than the KV cache holds, if its size is known


class EngineMetrics(Model):
    """What the engine's own `/metrics` showed during the timed run. A figure that it lacks is None."""

    cache_tokens: int | None = None  # that the KV cache holds
    cache_use: float | None = None  # the highest share of it in use
    preemptions: float | None = None  # for each request
    queued: float | None = None  # the mean share of the requests in flight that were waiting
    prefix_hits: float | None = None  # share of the prompts' tokens
    draft_acceptance: float | None = None  # share of the draft tokens


class DatasetFit(Model):
    """How much of `workload.dataset` is sure to fit in the original's context."""

    rows: int
    left_out: int = 0
    shortened: int = 0  # conversations that lost their last turns


class Failure(Model):
    """At which stage, and how, a launch failed."""

    stage: Stage
    # `budget`: cut short by the trial's own time limit. `host`: no fault of the server's.
    kind: Literal["exit", "timeout", "error", "budget", "host"]
    message: str
    exit_code: int | None = None  # negative for a signal
    log_tail: tuple[str, ...] = ()  # the log lines that best explain the failure


class Command(Model):
    """A command that the user can paste, from `serve.cwd`. Secrets stay `${NAME}`."""

    words: tuple[str, ...]
    env: dict[str, str] = Field(default_factory=dict)

    def with_port(self, port: int = 8000) -> "Command":
        return self.substitute("{port}", str(port))

    def substitute(self, placeholder: str, value: str) -> "Command":
        words = tuple(word.replace(placeholder, value) for word in self.words)
        env = {name: text.replace(placeholder, value) for name, text in self.env.items()}
        return Command(words=words, env=env)


class Measurement(Model):
    """Everything that a profiler observed in one trial."""

    command: Command | None = None
    seconds: float = 0  # the whole trial
    prepare_seconds: float = 0  # the part spent on files that later trials reuse
    probe_seconds: float = 0  # the part spent on the accuracy probe
    task_seconds: float = 0  # the part spent on the accuracy task
    profile_seconds: float = 0  # the part spent on a profile after the timed runs
    soak_seconds: float = 0  # the part spent on the soak
    devices: int = 1  # in use; throughput is per device
    context: int | None = None  # tokens that one request may hold
    dataset_fit: DatasetFit | None = None
    runs: tuple[Run, ...] = ()  # the workload first, then the sweep; of load points, the highest within the limits
    other_points: tuple[Run, ...] = ()  # the load points that are not in `runs`
    curve_end: str = ""  # for people: why a frontier's higher loads were left out
    soak: Soak | None = None
    engine_metrics: EngineMetrics | None = None
    reference: str | None = None  # artifact: the original's predictions, from the trial that recorded them
    probe: Probe | None = None
    task: TaskScore | None = None
    profile: Profile | None = None  # taken after the timed runs, or in a launch that has none
    telemetry: Telemetry = Telemetry()
    failure: Failure | None = None
    voided: tuple[str, ...] = ()  # for people: why each earlier launch of this trial was void, and so repeated
    log: str | None = None  # artifact: the server's output
    warnings: tuple[str, ...] = ()  # the distinct ones in that output, where the trial has a profile
    listed_model: str = ""  # what requests asked for: the first in /v1/models, or else `default`

    @property
    def all_runs(self) -> tuple[Run, ...]:
        return (*self.runs, *self.other_points)

    @property
    def curve(self) -> list[Run]:
        """All the runs, from the lowest load up."""
        return sorted(self.all_runs, key=lambda run: run.load or 0)

    @property
    def sweep_seconds(self) -> float:
        """The time spent on the runs at other concurrencies."""
        return sum(run.end for run in self.runs[1:])

    @property
    def base_seconds(self) -> float:
        """The time to start, serve the workload and stop, without any of the optional steps."""
        extras = self.prepare_seconds + self.probe_seconds + self.task_seconds + self.profile_seconds
        return max(0, self.seconds - extras - self.sweep_seconds - self.soak_seconds)
