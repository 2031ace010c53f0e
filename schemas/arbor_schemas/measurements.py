"""What a profiler reports of one launch: raw observations, and no judgement."""

from typing import Literal, NamedTuple

from pydantic import Field

from arbor_schemas.model import Model
from arbor_schemas.profiles import Profile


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
    early: int = 0  # of those characters, the ones that came with the first


class Usage(Model):
    """Of the host, during one run."""

    generator: float = 0  # share of the time for which the load generator was at work
    foreign: float | None = None  # cores that other programs used; unknown if the server runs in a container
    idle: float = 1  # share of the processor
    memory: tuple[int, ...] = ()  # the server's bytes, on host and device: at the start, and after each quarter


class Run(Model):
    """One timed batch of requests."""

    concurrency: int | None  # None at a fixed rate
    prompts: str  # digest of the prompts and their lengths, equal within a pair
    samples: tuple[Sample, ...]  # in the order of the prompts
    cacheable: int = 0  # prompt tokens that these prompts share with others of this launch
    usage: Usage = Usage()


class Probe(Model):
    """Next-token predictions against the original baseline's, at positions where both saw the same text."""

    prefill_kl: tuple[float, ...] = ()  # both are empty where the server has no logprobs
    decode_kl: tuple[float, ...] = ()
    compared: int = 0
    differed: int = 0  # positions with another most likely token


class TaskScore(Model):
    """The user's own test of accuracy."""

    score: float  # more is better
    answers: str = ""  # for questions, 1 for each that was right and 0 for each that was not


class Telemetry(Model):
    """The host around one launch. For GPUs, the worst of those in use."""

    disk_free: int | None = None  # bytes, afterwards
    oom_kills: int = 0  # by the kernel, meanwhile
    gpu_busy: float = 0  # share of the time, just before the launch
    gpu_taken: float = 0  # share of its memory, likewise
    temperature: float | None = None  # Celsius, under load
    watts: float | None = None
    throttled: bool = False  # by heat or a power fault; a power cap is ordinary
    ecc_errors: int = 0  # uncorrected, meanwhile


class Failure(Model):
    stage: Literal["prepare", "start", "load", "probe", "task", "profile"]
    # `budget`: cut short by the trial's own time limit. `host`: no fault of the server's.
    kind: Literal["exit", "timeout", "error", "budget", "host"]
    message: str
    exit_code: int | None = None  # negative for a signal
    log_tail: tuple[str, ...] = ()  # the decisive lines


class Command(Model):
    """A command that the user can paste, from `serve.cwd`. Secrets stay `${NAME}`."""

    words: tuple[str, ...]
    env: dict[str, str] = Field(default_factory=dict)

    def at(self, port: int = 8000) -> "Command":
        return self.filled("{port}", str(port))

    def filled(self, placeholder: str, value: str) -> "Command":
        words = tuple(word.replace(placeholder, value) for word in self.words)
        return Command(words=words, env={name: text.replace(placeholder, value) for name, text in self.env.items()})


class Measurement(Model):
    command: Command | None = None
    seconds: float = 0  # the whole trial
    prepare_seconds: float = 0  # of those, on files that later trials reuse
    probe_seconds: float = 0  # of those, on predictions
    task_seconds: float = 0  # on the task
    profile_seconds: float = 0  # and on a profile that followed the timed runs
    devices: int = 1  # in use; throughput is per device
    context: int | None = None  # tokens that one request may hold
    runs: tuple[Run, ...] = ()  # the workload first, then the sweep
    reference: str | None = None  # artifact: the original's predictions, from the trial that recorded them
    probe: Probe | None = None
    task: TaskScore | None = None
    profile: Profile | None = None  # taken after the timed runs, or in a launch that has none
    telemetry: Telemetry = Telemetry()
    failure: Failure | None = None
    log: str | None = None  # artifact: the server's output

    @property
    def sweep_seconds(self) -> float:
        return sum(max((sample.done for sample in run.samples), default=0) for run in self.runs[1:])

    @property
    def bare_seconds(self) -> float:
        """To start, serve the workload and stop."""
        extras = self.prepare_seconds + self.probe_seconds + self.task_seconds + self.profile_seconds
        return max(0, self.seconds - extras - self.sweep_seconds)
