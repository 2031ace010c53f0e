"""How a command chooses GPUs by itself, and whether it can be shown fewer."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from arbor_schemas.secrets import REFERENCE
from arbor_schemas.spec import Serve

_VISIBILITY = re.compile(r"(?:^|[\s=;])((?:CUDA|HIP|ROCR)_VISIBLE_DEVICES)=[\"']?([\w,/-]*)")
_VISIBILITY_LINE = re.compile(r"^[ \t]*(\w+_VISIBLE_DEVICES)=(\S*)", re.MULTILINE)
_CONTAINER_LIST = re.compile(
    r"(?:--gpus[= ]\S*?device|NVIDIA_VISIBLE_DEVICES|nvidia\.com/gpu)=((?:\d|GPU-|MIG-)[\w,-]*)"
)
_CONTAINER_COUNT = re.compile(r"--gpus[= ][\"']?(?:count=)?(\d+)\b")
_CONTAINER_ALL = re.compile(r"(--gpus[= ][\"']?|NVIDIA_VISIBLE_DEVICES=|nvidia\.com/gpu=)all\b|/dev/dri/?(\s|:|$)")
# These count among the visible GPUs, so they would name other ones if some were hidden.
_FLAGS_BY_POSITION = {"--device-ids", "--base-gpu-id", "--gpu-id-step", "--tensor-split", "-ts", "--main-gpu", "-mg"}
_LLAMA_DEVICE = re.compile(r"\b(CUDA|ROCm|Vulkan)\d")
_LLAMA_DEVICE_FLAGS = {"--device", "-dev", "--device-draft", "-devd", "--override-tensor", "-ot"}


def resolved_command(serve: Serve) -> list[str]:
    """The command as this host would run it, after the choices of GPUs in a container's `--env-file`."""
    words = [_resolve(word) for word in serve.command]
    from_files: dict[str, str] = {}
    for flag, file in pairwise(part for word in words for part in word.split("=", 1)):
        if flag == "--env-file":
            with suppress(OSError):  # the container's client reports it
                from_files.update(_VISIBILITY_LINE.findall(Path(serve.cwd, file).read_text(errors="replace")))
    overridden = {*serve.env, *(word.removeprefix("--env=").partition("=")[0] for word in words)}
    return [*(f"{name}={value}" for name, value in from_files.items() if name not in overridden), *words]


def environment(serve: Serve) -> dict[str, str]:
    """What the campaign sets for its server on this host, in `serve.env` or within the command."""
    return {name: _resolve(value) for name, value in serve.env.items()} | variables(resolved_command(serve))


def _resolve(text: str) -> str:
    return REFERENCE.sub(lambda reference: os.environ.get(reference[1], reference[0]), text)


def without_own_choice(command: Sequence[str], visibility: Mapping[str, str]) -> tuple[str, ...]:
    """The command with these values for its visibility variables, and without the GPUs that it names to llama.cpp."""
    words: list[str] = []
    for word in command:
        names_device = bool(_LLAMA_DEVICE.search(word))
        if names_device and words and words[-1] in _LLAMA_DEVICE_FLAGS:
            words.pop()
        elif not names_device or word.partition("=")[0] not in _LLAMA_DEVICE_FLAGS:
            words.append(_with_values(word, visibility))
    return tuple(words)


def _with_values(word: str, visibility: Mapping[str, str]) -> str:
    for name, value in visibility.items():
        word = re.sub(rf"\b({name}=[\"']?)(?:[\w,/-]|\$\{{\w+\}})*", rf"\g<1>{value}", word)
    return word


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


def selects_gpus(command: Sequence[str]) -> bool:
    """Whether the command says which GPUs its server sees."""
    return bool(container_gpus(command) or variables(command))


def container_sees_all(command: Sequence[str]) -> bool:
    """Whether the container numbers its GPUs as the host does."""
    return container_gpus(command) is None and bool(_CONTAINER_ALL.search(" ".join(command)))


def names_gpus(command: Sequence[str]) -> bool:
    """Whether the command picks GPUs in a way that a visibility variable of ours would break, or would not reach."""
    words = [part for word in command for part in re.split(r"[\s=]", word, maxsplit=1)]
    by_name = any(flag in _LLAMA_DEVICE_FLAGS and _LLAMA_DEVICE.search(value) for flag, value in pairwise(words))
    return by_name or bool(variables(command)) or not _FLAGS_BY_POSITION.isdisjoint(words)
