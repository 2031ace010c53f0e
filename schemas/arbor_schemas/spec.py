"""The campaign file, once read: times in seconds, shares as fractions, commands as words."""

from typing import Literal

from pydantic import ConfigDict, Field

from arbor_schemas.model import Model
from arbor_schemas.settings import ENV, Value

Latency = Literal[
    "ttft_mean", "ttft_p50", "ttft_p90", "ttft_p95", "ttft_p99",
    "tpot_mean", "tpot_p50", "tpot_p90", "tpot_p95", "tpot_p99",
    "e2e_mean", "e2e_p50", "e2e_p90", "e2e_p95", "e2e_p99",
]  # fmt: skip
Metric = Literal["throughput", "goodput"] | Latency


class Section(Model):
    model_config = ConfigDict(extra="forbid")


class Serve(Section):
    command: tuple[str, ...]  # may hold {port}, and ${NAME} for a secret
    engine: str = "auto"
    env: dict[str, str] = Field(default_factory=dict)
    cwd: str = "."  # where commands run, and relative paths start
    devices: tuple[int, ...] | None = None
    ready_timeout: float = 900
    stop: tuple[str, ...] | None = None


class Workload(Section):
    api: Literal["completions", "chat"] = "completions"
    input_tokens: tuple[int, int] = (32, 32)  # both ends included
    output_tokens: tuple[int, int] = (16, 16)
    shared_prefix: int = 0
    concurrency: int | None = 8  # None when `rate` is set
    rate: float | None = None
    requests: int = 16  # in each timed run
    sweep: tuple[int, ...] = ()
    dataset: str | None = None
    request_timeout: float = 300


class Accuracy(Section):
    max_kl: float = 0.01
    dataset: str | None = None
    command: tuple[str, ...] | None = None
    max_drop: float = 0.01


class Goal(Section):
    metric: Metric = "throughput"
    target_gain: float | None = None
    limits: dict[Latency, float] = Field(default_factory=dict)
    accuracy: Accuracy = Accuracy()
    frozen: tuple[str, ...] = ()


class Budget(Section):
    time: float = 7200
    launches: int = 80
    llm_tokens: int = 2_000_000


class Knob(Section):
    flag: str | None = None
    env: str | None = None
    default: Value | None = None
    values: tuple[Value, ...] = (True, False)

    @property
    def key(self) -> str:
        return self.flag or f"{ENV}{self.env}"


class Spec(Section):
    name: str = "campaign"
    serve: Serve
    workload: Workload = Workload()
    goal: Goal = Goal()
    budget: Budget = Budget()
    knobs: tuple[Knob, ...] = ()
