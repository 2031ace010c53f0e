"""Where Hugging Face's model cache is on this host."""

from collections.abc import Mapping
from pathlib import Path

from huggingface_hub import constants


def hub_cache(env: Mapping[str, str]) -> Path:
    """The cache of a server that runs with `env`. huggingface_hub's constant reflects only this process's variables."""
    for variable, subfolder in (("HF_HUB_CACHE", ""), ("HF_HOME", "hub"), ("XDG_CACHE_HOME", "huggingface/hub")):
        if env.get(variable):
            return Path(env[variable], subfolder).expanduser()
    return Path(constants.HF_HUB_CACHE)
