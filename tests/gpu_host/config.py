"""What a command asks of a server, in words that both engines share."""

from dataclasses import dataclass

from tests.gpu_host.world import GIB, MODELS, Model


class StartFailure(Exception):
    """The engine stops with an exception of this kind."""

    def __init__(self, message, kind="ValueError"):
        super().__init__(message)
        self.kind = kind


@dataclass(frozen=True)
class Config:
    model: Model
    tp: int
    pp: int
    dp: int
    memory_share: float
    context: int
    max_sequences: int  # in each replica
    batch_tokens: int
    mixes_prefill: bool  # with decoding, in one step
    graph_size: int  # the largest captured, in the engine's own unit; 0 without graphs
    decode_graph_tokens: int
    prefill_graph_tokens: int
    compiled: bool
    overlaps_scheduling: bool
    custom_all_reduce: bool
    backend: str  # default, rival or slow
    tuned_gemms: bool
    weight_bits: int
    cache_bits: int
    prefix_caching: bool
    api_servers: int
    stream_interval: int
    draft_tokens: int = 0
    draft_model: Model | None = None  # without one, drafts come from n-grams
    max_cache_bytes: int | None = None  # on each device
    max_cache_tokens: int | None = None

    @property
    def devices(self):
        return self.tp * self.pp * self.dp

    @property
    def weight_bytes(self):
        """On each device."""
        draft = self.draft_model.weight_bytes if self.draft_model else 0
        return (self.model.parameters * self.weight_bits / 8 + draft) / (self.tp * self.pp)

    @property
    def token_bytes(self):
        """Of the cache, on each device."""
        heads = max(1, self.model.kv_heads / self.tp)
        return 2 * self.model.layers / self.pp * heads * self.model.head_size * self.cache_bits / 8

    @property
    def working_bytes(self):
        """Activations and graphs. Assumed."""
        activations = self.batch_tokens * self.model.hidden * 40 / self.tp
        return 0.8 * GIB + activations + self.graph_bytes

    @property
    def graph_bytes(self):
        return min(self.decode_graph_tokens, 2048) * (1 << 20)

    def cache_tokens(self, free_bytes):
        tokens = int((self.max_cache_bytes or free_bytes) / self.token_bytes)
        return min(tokens, self.max_cache_tokens or tokens)


def find_model(name):
    """By its name on the hub, or by its folder in the hub's cache."""
    for known, model in MODELS.items():
        if name == known or f"models--{known.replace('/', '--')}/" in name:
            return model
    raise StartFailure(f"{name} is not a local folder and is not a valid model identifier", "OSError")


def weight_bits(model, quantization):
    """Only FP8 can be made from 16-bit weights as they load."""
    if quantization is None or model.bits < 16:
        return model.bits
    if "fp8" not in quantization:
        raise StartFailure(f"Cannot find the config file for {quantization}")
    return 8


def cache_bits(dtype):
    if dtype in ("auto", "bf16", "bfloat16"):
        return 16
    if dtype.startswith(("fp8", "int8")):
        return 8
    raise StartFailure(f"kv_cache_dtype {dtype} is not supported on this device")


def backend_role(name, default, rival, slow):
    roles = {None: "default", **dict.fromkeys(slow, "slow"), rival: "rival", default: "default"}
    if name not in roles:
        raise StartFailure(f"Selected backend {name} is not valid for this configuration.")
    return roles[name]


def check_fits(config, device):
    if config.weight_bytes > device.memory:
        message = (
            "CUDA out of memory. Tried to allocate 896.00 MiB. "
            f"GPU 0 has a total capacity of {device.memory / GIB:.2f} GiB of which 311.00 MiB is free."
        )
        raise StartFailure(message, "torch.OutOfMemoryError")
