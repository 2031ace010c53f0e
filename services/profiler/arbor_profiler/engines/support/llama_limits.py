"""The settings that would lower llama.cpp's limits, and which of a model's weights fit on the GPUs."""

from collections.abc import Iterator

from arbor_profiler.engines.support.guards import (
    at_least,
    changed,
    chooses_devices,
    conflict,
    count,
    equals,
    is_set,
    is_unset,
    lowers,
)
from arbor_schemas.capacity import Guard
from arbor_schemas.settings import CHECKPOINT, Condition, Settings
from arbor_schemas.survey import Survey

CONTEXT = "--ctx-size"
_AUTOMATIC_SLOTS = 4
_GIB = 2**30
_MARGIN = _GIB  # on each device, for compute buffers; --fit leaves as much
_CACHE_VALUE_BYTES = 2
_DENSE_FFN = ("ffn_up", "ffn_down", "ffn_gate")


def slots(settings: Settings) -> int:
    return count(settings.get("--parallel")) or _AUTOMATIC_SLOTS


def guards(survey: Survey) -> Iterator[Guard]:
    settings = survey.settings
    context = count(settings.get(CONTEXT)) or count(survey.facts.get("train_context"))
    yield at_least(settings, CONTEXT, context, "context")
    yield at_least(settings, "--fit-ctx", count(settings.get("--fit-ctx")), "context")
    yield at_least(settings, "--parallel", slots(settings), "limit on sequences")
    if survey.flag("--kv-unified") and count(settings.get(CONTEXT)):
        more_slots = Condition(key="--parallel", operator=">", value=str(slots(settings)))
        reason = "divides the context among more slots"
        yield lowers(reason, more_slots, is_unset("--kv-unified"), equals(CONTEXT, settings[CONTEXT]))
    yield lowers("turns off graphs", is_set("env:GGML_CUDA_DISABLE_GRAPHS"))
    yield lowers("turns off graphs", equals("build:GGML_CUDA_GRAPHS", "OFF"))
    yield conflict("would be made from the original's file", is_set(CHECKPOINT), changed(settings, "prepare:quantize"))
    if survey.hardware.devices > 1:
        yield from chooses_devices(settings, "--device", "--tensor-split")
        on_one = equals("--split-mode", "none")
        on_others = changed(settings, "--split-mode") if on_one.holds(settings) else on_one
        yield Guard(region=(on_others,), reason="changes the number of devices", allowed_by="device_count")
    if survey.facts.get("exceeds_gpus"):
        as_placed = ("--n-cpu-moe", "--cpu-moe", "--override-tensor", "prepare:quantize", CHECKPOINT)
        unchanged = [equals(key, settings.get(key, False)) for key in as_placed]
        if not settings.keys() & as_placed[:3]:
            all_layers = equals(survey.canonical("--n-gpu-layers"), "999")
            yield conflict("needs more memory than the GPUs have", all_layers, *unchanged)


def placement_facts(survey: Survey, header: dict[str, str], tensors: dict[str, int], devices: int) -> Settings:
    """Whether the weights and a full cache exceed the GPUs, and the fewest layers whose FFNs must then stay behind."""
    if survey.hardware.kind == "cpu" or not survey.hardware.memory or not tensors:
        return {}
    on_gpus = sum(size for name, size in tensors.items() if not name.startswith("token_embd"))
    excess = on_gpus + _cache_bytes(survey.settings, header) - devices * (survey.hardware.memory - _MARGIN)
    facts: Settings = {"exceeds_gpus": excess > 0}
    experts = _bytes_by_layer({name: size for name, size in tensors.items() if "_exps." in name})
    dense = _bytes_by_layer({name: size for name, size in tensors.items() if name.split(".")[-2:][0] in _DENSE_FFN})
    layers = _layers_that_free(experts or dense, excess)
    if layers is not None and experts:
        facts["cpu_moe_layers"] = str(layers)
    elif layers:
        numbers = "|".join(map(str, range(layers)))
        facts["cpu_ffn_tensors"] = rf"blk\.({numbers})\.ffn_(up|down|gate)\.weight=CPU"
    return facts


def _cache_bytes(settings: Settings, header: dict[str, str]) -> int:
    """0 for a model with windows or recurrent layers, whose cache is far smaller than its sizes suggest."""

    def size(field: str) -> int:
        return count(header.get(f"{header.get('general.architecture')}.{field}")) or 0

    if size("attention.sliding_window") or size("ssm.state_size"):
        return 0
    head_size = size("attention.key_length") or size("embedding_length") // (size("attention.head_count") or 1)
    context = count(settings.get(CONTEXT)) or size("context_length")
    return 2 * size("block_count") * size("attention.head_count_kv") * head_size * context * _CACHE_VALUE_BYTES


def _bytes_by_layer(tensors: dict[str, int]) -> dict[int, int]:
    by_layer: dict[int, int] = {}
    for name, size in tensors.items():
        layer = name.removeprefix("blk.").partition(".")[0]
        if layer.isdecimal():
            by_layer[int(layer)] = by_layer.get(int(layer), 0) + size
    return by_layer


def _layers_that_free(by_layer: dict[int, int], excess: int) -> int | None:
    """How many of the first layers hold that many bytes. None if all of them together do not."""
    if excess <= 0:
        return 0
    for layer, size in sorted(by_layer.items()):
        excess -= size
        if excess <= 0:
            return layer + 1
    return None
