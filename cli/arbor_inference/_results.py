"""The types of what `--json` prints. Objects may gain fields."""

from typing import Any, Literal, NotRequired, TypedDict

from arbor_schemas.settings import Settings, Value
from arbor_schemas.views.accuracy import AccuracySummary, Offer
from arbor_schemas.views.changes import SettingChange
from arbor_schemas.views.ending import Ending
from arbor_schemas.views.next_steps import NextStep
from arbor_schemas.views.points import Point
from arbor_schemas.views.requirements import Requirement
from arbor_schemas.views.steerings import SteeringRow
from arbor_schemas.views.summary import Status

Format = Literal["shell", "flags", "vllm-config", "compose", "kubernetes"]


class Gain(TypedDict):
    """Over the original, with its 95% interval."""

    ratio: float
    low: float
    high: float


class Effect(Gain):
    key: str
    value: Value
    finding: Literal["gain", "loss", "nothing", "unclear"]


class Best(TypedDict):
    node: int  # 0 is the original
    command: list[str]
    env: dict[str, str]
    cwd: str
    source: str | None
    patch: str | None
    build: list[list[str]]


class Curve(TypedDict):
    before: list[Point]
    after: list[Point]


class Segment(TypedDict):
    """Of a frontier: a range of loads, and the command to serve it with."""

    kind: Literal["main", "part", "original"]
    node: int
    loads: list[float]
    gain: Gain | None
    settings: Settings
    command: list[str]
    env: dict[str, str]


class Result(TypedDict):
    """A campaign's progress, or how it ended."""

    campaign: str
    name: str
    mode: Literal["tune", "bench", "compare"]
    status: Status
    waiting_for: str | None
    stop_reason: Literal["converged", "time", "launches", "stopped", "failed"] | None
    ending: Ending
    message: str
    next_steps: list[NextStep]
    unmet: NotRequired[dict[Requirement, str]]  # if anything was required: what is not shown, and why

    gain: Gain | None  # can be set although the answer is the original command
    best: Best
    changes: list[SettingChange]
    effects: list[Effect]
    commands: list[Segment]
    before: Point | None
    after: Point | None
    curve: Curve
    limits: dict[str, float]
    limits_met: bool | None
    accuracy: AccuracySummary
    offers: list[Offer]
    untried: dict[str, list[Value]]

    steerings: list[SteeringRow]
    seconds: float
    launches: int
    llm_tokens: int
    llm_dollars: float | None
    llm_dollars_estimated: bool
    counts: dict[str, int]

    command_notes: NotRequired[list[str]]
    ignored_edits: NotRequired[list[str]]  # of `resume`, if the campaign file has been edited since the start
    lighter_load: int | None
    rejected_settings: list[dict[str, Any]]
    device_change: dict[str, float] | None
    dataset_fit: dict[str, Any] | None
    soak: dict[str, Any] | None


class Amendment(TypedDict):
    seconds: float  # added
    launches: int  # added
    max_kl: float | None
    tries: list[Settings]
    bans: list[str]


class Budget(TypedDict):
    time: float  # seconds
    launches: int


class Steering(TypedDict):
    """What a steering stored, and what is in force after it."""

    campaign: str
    steering: Amendment
    budget: Budget
    max_kl: float
    notes: list[str]  # for people: what follows from it, such as that a ban undoes a keep


class Start(TypedDict):
    command: list[str]
    env: dict[str, str]


class Recipe(TypedDict):
    """An answer in a deployment's format."""

    campaign: str
    format: Format
    file: str | None
    text: str | None  # None if your own config file holds a secret
    patch: str | None  # its file
    start: Start | None  # what starts the server from a vLLM config file, which cannot hold variables
    notes: list[str]  # such as what the format cannot hold
