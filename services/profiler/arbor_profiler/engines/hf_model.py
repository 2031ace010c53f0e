"""Facts about a model in Hugging Face's layout, from a folder or from the local cache. Nothing is downloaded."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from arbor_schemas.settings import Settings

_EXPERTS = ("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts")
_DRAFT_LAYERS = ("num_nextn_predict_layers", "mtp_num_hidden_layers")


def locate(model: str, revision: str, cwd: Path, env: Mapping[str, str]) -> Path:
    """The folder that holds the model, if anything on this host does."""
    home = env.get("HF_HOME") or Path(env.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    cached = Path(env.get("HF_HUB_CACHE") or Path(home, "hub")).expanduser() / f"models--{model.replace('/', '--')}"
    with suppress(OSError):
        if (cwd / model).is_dir():
            return cwd / model
        revision = (cached / "refs" / revision).read_text().strip()
    return cached / "snapshots" / revision


def facts(folder: Path) -> Settings:
    """Empty if the model is missing or damaged: the server's own message will say more."""
    try:
        outer = json.loads((folder / "config.json").read_bytes())
        weights = sum(file.stat().st_size for file in folder.glob("model*.safetensors"))
        return _facts(outer | (outer.get("text_config") or {}), weights)
    except (OSError, ValueError, TypeError, AttributeError):
        return {}


def _facts(config: dict[str, Any], weights: int) -> Settings:
    sizes = {
        "architecture": config.get("model_type"),
        "model_type": config.get("dtype") or config.get("torch_dtype"),
        "layers": config.get("num_hidden_layers"),
        "heads": config.get("num_attention_heads"),
        "weight_bytes": weights,
    }
    return {name: str(value) for name, value in sizes.items() if value} | {
        "moe": any(config.get(name) not in (None, 0, 1) for name in _EXPERTS),
        "mla": bool(config.get("kv_lora_rank")),
        "mtp": any(config.get(name) for name in _DRAFT_LAYERS),
        "quantized": bool(config.get("quantization_config")),
    }
