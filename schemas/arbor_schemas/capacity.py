"""What production relies on in the user's command, and what the devices can hold. An engine's adapter states it."""

from typing import Literal

from arbor_schemas.model import Model
from arbor_schemas.settings import Condition, Region

Allowance = Literal["device_count", "lower_limits"]
ModelKind = Literal["checkpoint", "checkpoint_4bit", "draft_model", "eagle", "eagle3"]
NamedModels = dict[ModelKind, tuple[str, ...]]  # `serve.checkpoints` and `serve.draft_models`, by what each is


class Guard(Model):
    """Configurations that give something up, or that cannot work."""

    region: Region
    unless: Region = ()
    reason: str  # such as "lowers the limit of 1024 sequences"
    allowed_by: Allowance | None = None  # None if the configuration cannot work


class SizeChange(Model):
    """Bytes that a setting adds to the model's, over all devices. A saving is negative."""

    when: Condition
    weights: int = 0
    cache: int = 0


class Footprint(Model):
    """The least memory that the model needs: its weights, and the KV cache for one request of full context."""

    weights: int  # bytes, over all devices
    cache: int
    cache_heads: int = 1  # tensor parallelism beyond this many copies the cache
    tensor_flag: str
    pipeline_flag: str
    weight_flags: tuple[str, ...]  # the weights are divided by the product of these
    share_flag: str  # the share of a device's memory that the engine may use
    changes: tuple[SizeChange, ...] = ()


class Capacity(Model):
    device_flags: tuple[str, ...] = ()  # the device count is in proportion to their product
    context_flag: str = ""
    guards: tuple[Guard, ...] = ()
    footprint: Footprint | None = None  # None if the model's size is unknown
