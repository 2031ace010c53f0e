"""Facts about a model in Hugging Face's layout, from a folder or from the local cache. Nothing is downloaded."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from arbor_profiler.host.model_cache import hub_cache
from arbor_schemas.settings import Settings

_EXPERT_COUNT_FIELDS = ("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts")
_DRAFT_LAYER_FIELDS = ("num_nextn_predict_layers", "mtp_num_hidden_layers")


def facts(model: str, revision: str, cwd: Path, env: Mapping[str, str]) -> Settings:
    """Empty if the model is missing or damaged: the server's own message will say more."""
    try:
        config_file = _find_config(model, revision, cwd, env)
        if config_file is None:
            return {}
        config = json.loads(config_file.read_bytes())
        text_config = config.get("text_config") or {}  # a multimodal model keeps its language model's fields there
        weights = sum(file.stat().st_size for file in config_file.parent.glob("model*.safetensors"))
        return _facts(config | text_config, weights)
    except (OSError, ValueError, TypeError, AttributeError):
        return {}


def _find_config(model: str, revision: str, cwd: Path, env: Mapping[str, str]) -> Path | None:
    from huggingface_hub import try_to_load_from_cache  # late, since it imports an HTTP client

    if (cwd / model).is_dir():
        return cwd / model / "config.json"
    cached = try_to_load_from_cache(model, "config.json", cache_dir=hub_cache(env), revision=revision)
    return Path(cached) if isinstance(cached, str) else None


def _facts(config: dict[str, Any], weights: int) -> Settings:
    sizes = {
        "architecture": config.get("model_type"),
        "model_type": config.get("dtype") or config.get("torch_dtype"),
        "layers": config.get("num_hidden_layers"),
        "heads": config.get("num_attention_heads"),
        "weight_bytes": weights,
    }
    return {name: str(value) for name, value in sizes.items() if value} | {
        "moe": any(config.get(name) not in (None, 0, 1) for name in _EXPERT_COUNT_FIELDS),
        "mla": bool(config.get("kv_lora_rank")),
        "mtp": any(config.get(name) for name in _DRAFT_LAYER_FIELDS),
        "quantized": bool(config.get("quantization_config")),
    }
