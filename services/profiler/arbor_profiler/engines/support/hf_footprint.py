"""How much memory each checkpoint, draft model and 8-bit type adds to a Hugging Face model's, or saves."""

from collections.abc import Iterator, Sequence

from arbor_profiler.engines.support.guards import equals, is_set
from arbor_profiler.engines.support.hf_model import HfModel
from arbor_schemas.capacity import SizeChange
from arbor_schemas.settings import CHECKPOINT

_EIGHT_BIT_CACHES = ("fp8", "fp8_e4m3", "fp8_e5m2")
_SMALLEST_CHECKPOINT = 4  # one of unknown size is taken to be this many times smaller, so that it is not ruled out


def loaded_bytes(model: HfModel) -> int:
    """The engines serve 32-bit weights in 16 bits."""
    return model.weight_bytes // 2 if model.facts.get("model_type") == "float32" else model.weight_bytes


def size_changes(
    model: HfModel, cache: int, checkpoints: Sequence[HfModel], drafts: Sequence[HfModel], draft_flag: str
) -> Iterator[SizeChange]:
    weights = loaded_bytes(model)
    if not model.quantization:
        yield SizeChange(when=is_set("--quantization"), weights=-weights // 2)
    for dtype in _EIGHT_BIT_CACHES:
        yield SizeChange(when=equals("--kv-cache-dtype", dtype), cache=-cache // 2)
    for checkpoint in checkpoints:
        size = loaded_bytes(checkpoint) or weights // _SMALLEST_CHECKPOINT
        yield SizeChange(when=equals(CHECKPOINT, checkpoint.name), weights=size - weights)
    for draft in drafts:
        yield SizeChange(when=equals(draft_flag, draft.name), weights=loaded_bytes(draft))
