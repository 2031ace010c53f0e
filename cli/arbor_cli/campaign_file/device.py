"""Whether the server will use a GPU, which decides the workload's defaults."""

import os
from collections.abc import Sequence

from arbor_cli.campaign_file.commands import flag_value
from arbor_cli.campaign_file.installed_engine import InstalledEngine
from arbor_schemas.spec import Serve

_CONTAINER_GPU_OPTIONS = ("--gpus", "--device", "--runtime", "--privileged")


def uses_gpu(serve: Serve, engine: InstalledEngine, fleet: bool) -> bool:
    """A fleet's hosts are taken to have GPUs."""
    from arbor_profiler.host import hardware

    if (serve.hardware or "").lower() == "cpu" or _asks_for_cpu(serve, fleet):
        return False
    if fleet or serve.devices is not None:
        return True
    return hardware.gpu_count() > 0 and engine.can_use_gpu()


def _asks_for_cpu(serve: Serve, fleet: bool) -> bool:
    from arbor_profiler.command import wrappers

    container = wrappers.container_options(serve.command)
    if container and not _may_see_gpus(serve.command[container.start - 1 : container.stop]):
        return True
    inherited = wrappers.container_variables(serve.command) if container or fleet else os.environ
    env = {**inherited, **serve.env}
    if env.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return True
    words = wrappers.server_words(serve.command[wrappers.index_after_image(serve.command) :])
    if serve.engine == "llama.cpp":
        layers = flag_value(words, "-ngl", "--gpu-layers", "--n-gpu-layers") or env.get("LLAMA_ARG_N_GPU_LAYERS")
        devices = flag_value(words, "-dev", "--device") or env.get("LLAMA_ARG_DEVICE")
        return layers == "0" or devices == "none"
    return flag_value(words, "--device") == "cpu" or env.get("VLLM_TARGET_DEVICE") == "cpu"


def _may_see_gpus(words: Sequence[str]) -> bool:
    """`words` run from a container's client to its image. With `exec` or `compose`, the devices are given elsewhere."""
    is_plain_run = words[1] == "run" and words[0] != "compose"
    return not is_plain_run or any(word.startswith(_CONTAINER_GPU_OPTIONS) or "NVIDIA_" in word for word in words)
