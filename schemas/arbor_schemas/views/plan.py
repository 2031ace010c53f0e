"""What `arbor plan --json` prints. `docs/plan.md` describes each field."""

from typing import TypedDict

from arbor_schemas.settings import Settings


class Device(TypedDict):
    name: str
    kind: str
    number: str | None  # as nvidia-smi or ROCm numbers it, and `0:1` for a MIG slice; None for a processor
    memory: int  # bytes
    occupied: bool  # by another program
    usable: bool
    profiler: str | None  # in a fleet


class ProfileCondition(TypedDict):
    """An action is tried early only if its target or its symptom has at least this share."""

    target: str | None
    symptom: str | None
    share: float


class PlannedAction(TypedDict):
    name: str
    settings: Settings
    category: str
    why: str
    score: float
    crash_risk: float
    accuracy_risk: float
    waits_for: ProfileCondition | None
    lesson: str


class SkippedAction(TypedDict):
    name: str
    key: str
    value: str | bool | None  # None where no value follows from the command and the host
    rule: str
    reason: str


class Launches(TypedDict):
    """What the budget buys. Without `launch_seconds`, the most that it can."""

    seconds: float
    max_launches: int
    launches: int
    calibration: int
    search: int
    proof: int
    limited_by: str  # time or launches
    devices_per_launch: int | None
    side_by_side: int | None
    launch_seconds: float | None
    timed_in: str | None  # the campaign that `launch_seconds` comes from
    same_setup: bool  # whether that had this command, workload and goal


class Plan(TypedDict):
    name: str
    engine: str
    version: str
    model: str
    survey: str  # fresh, earlier or none
    surveyed_in: str | None  # the campaign that an earlier survey comes from
    devices: list[Device]
    actions: list[PlannedAction]
    skipped: list[SkippedAction]
    budget: Launches
    knowledge: dict[str, float]  # each earlier campaign's similarity
    notes: list[str]
    command_notes: list[str]
