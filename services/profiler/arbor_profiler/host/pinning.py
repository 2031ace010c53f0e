"""How a command chooses GPUs by itself, and whether it can be shown fewer."""

import re
from collections.abc import Sequence
from itertools import pairwise

_VISIBILITY = re.compile(r"(?:^|[\s=;])((?:CUDA|HIP|ROCR)_VISIBLE_DEVICES)=[\"']?([\w,/-]*)")
_CONTAINER_LIST = re.compile(
    r"(?:--gpus[= ]\S*?device|NVIDIA_VISIBLE_DEVICES|nvidia\.com/gpu)=((?:\d|GPU-|MIG-)[\w,-]*)"
)
_CONTAINER_COUNT = re.compile(r"--gpus[= ][\"']?(?:count=)?(\d+)\b")
_CONTAINER_ALL = re.compile(r"(--gpus[= ][\"']?|NVIDIA_VISIBLE_DEVICES=|nvidia\.com/gpu=)all\b|/dev/dri/?(\s|:|$)")
# These count among the visible GPUs, so they would name other ones if some were hidden.
_FLAGS_BY_POSITION = {"--device-ids", "--base-gpu-id", "--gpu-id-step", "--tensor-split", "-ts", "--main-gpu", "-mg"}
_LLAMA_DEVICE = re.compile(r"\b(CUDA|ROCm|Vulkan)\d")
_LLAMA_DEVICE_FLAGS = {"--device", "-dev", "--device-draft", "-devd", "--override-tensor", "-ot"}


def variables(command: Sequence[str]) -> dict[str, str]:
    """The visibility variables that the command sets within itself, as `env` does."""
    return dict(_VISIBILITY.findall(" ".join(command)))


def container_gpus(command: Sequence[str]) -> str | None:
    """The numbers or UUIDs of the GPUs that a container is given, where that is not all of them."""
    text = " ".join(command)
    if lists := _CONTAINER_LIST.findall(text):
        return ",".join(lists)
    if count := _CONTAINER_COUNT.search(text):
        return ",".join(map(str, range(int(count[1]))))
    return None


def container_sees_all(command: Sequence[str]) -> bool:
    """Whether the container numbers its GPUs as the host does."""
    return container_gpus(command) is None and bool(_CONTAINER_ALL.search(" ".join(command)))


def names_gpus(command: Sequence[str]) -> bool:
    """Whether the command picks GPUs in a way that a visibility variable of ours would break, or would not reach."""
    words = [part for word in command for part in re.split(r"[\s=]", word, maxsplit=1)]
    by_name = any(flag in _LLAMA_DEVICE_FLAGS and _LLAMA_DEVICE.search(value) for flag, value in pairwise(words))
    return by_name or bool(variables(command)) or not _FLAGS_BY_POSITION.isdisjoint(words)
