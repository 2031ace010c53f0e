"""What a profiler finds on its host before the first launch."""

from pydantic import Field

from arbor_schemas.capacity import Capacity, NamedModels
from arbor_schemas.model import Model
from arbor_schemas.settings import ENV, Settings, Value


class Peaks(Model):
    """The most that one GPU can do, as its maker publishes it."""

    product: str
    bandwidth: float  # bytes a second
    flops: float  # a second, in dense 16-bit matrix products


class Hardware(Model):
    kind: str = "cpu"  # cpu, cuda or rocm; `unknown` for a server that is measured at its URL
    name: str = ""  # of the GPU, else of the processor
    devices: int = 1  # GPUs that the campaign may use; a CPU counts as one
    cores: int = 1
    memory: int = 0  # bytes, of one device
    features: tuple[str, ...] = ()  # such as avx512f or sm90
    peaks: Peaks | None = None


class Flag(Model):
    """One option of the installed engine. The first name is the canonical one."""

    names: tuple[str, ...]
    negations: tuple[str, ...] = ()  # spellings that turn a switch off
    takes_value: bool = True
    choices: tuple[str, ...] = ()
    variable: str = ""  # an environment variable that also sets this option
    # The start of the engine's own description, and its default. Hundreds of empty ones would crowd an event.
    help: str = Field(default="", exclude_if=lambda text: not text)
    default: Value | None = Field(default=None, exclude_if=lambda value: value is None)


class HostNote(Model):
    """Something about the host that limits the campaign, and that the user can mend."""

    subject: str  # amdsmi, nvml, py-spy, fewer_gpus, pinned_gpus or ignored_config
    problem: str  # a sentence
    remedy: str  # a sentence


class ModelShape(Model):
    """The served model's sizes, from its GGUF header or its config.json."""

    # Those that it has of: layers, hidden, intermediate, heads, kv_heads, head_dim, vocabulary, experts,
    # experts_per_token, expert_intermediate, kv_lora_rank, sliding_window.
    dimensions: dict[str, int] = Field(default_factory=dict)
    weight_types: dict[str, float] = Field(default_factory=dict)  # each type's share of the weights' bytes
    quantization: str = ""  # the checkpoint's method, such as `fp8` or `awq`
    weight_block: tuple[int, ...] = ()  # the block that shares one scale, such as (128, 128)
    matrices: tuple[str, ...] = ()  # for people: a GGUF file's largest kinds of tensor, with shape and type


class Survey(Model):
    """The engine, the model and the hardware that a campaign runs on."""

    engine: str
    version: str = ""
    model: str = ""
    model_shape: ModelShape = ModelShape()
    hardware: Hardware = Hardware()
    flags: tuple[Flag, ...] = ()
    # What is in force without any change: the user's command and environment, over the known defaults.
    settings: Settings = Field(default_factory=dict)
    facts: Settings = Field(default_factory=dict)  # about the model and the build, for playbooks to test
    capacity: Capacity | None = None  # None where the adapter knows nothing of it
    named_models: NamedModels = Field(default_factory=dict)
    sandbox: bool = False  # whether everything built from `serve.source` runs in a sandbox
    notes: tuple[HostNote, ...] = ()
    rival: "Survey | None" = None  # in a `compare`, the same for command B

    def flag(self, name: str) -> Flag | None:
        return next((flag for flag in self.flags if name in flag.names + flag.negations), None)

    def without_help(self) -> "Survey":
        """Smaller, for an event that holds two surveys."""
        flags = tuple(flag.model_copy(update={"help": "", "default": None}) for flag in self.flags)
        return self.model_copy(update={"flags": flags})

    def canonical(self, name: str) -> str:
        """The one name of a setting: `-np` is `--parallel`, and a bare `NAME` is `env:NAME`."""
        if flag := self.flag(name):
            return flag.names[0]
        return name if name.startswith("-") or ":" in name else ENV + name
