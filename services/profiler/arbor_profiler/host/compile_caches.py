"""Where engines keep what they compile and download."""

import getpass
import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from arbor_profiler.host.model_cache import hub_cache

_VARIABLES = (
    "VLLM_CACHE_ROOT",
    "SGLANG_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "FLASHINFER_WORKSPACE_BASE",
    "AITER_JIT_DIR",
    "LLAMA_CACHE",
    "MODELSCOPE_CACHE",
)
_IN_CACHE_HOME = ("vllm", "sglang", "flashinfer", "torch_extensions", "llama.cpp", "modelscope")
_IN_HOME = (".triton", ".aiter", ".deep_gemm", ".nv/ComputeCache")
_IN_CONTAINER = ("vllm", "sglang", "flashinfer")


def folders(env: Mapping[str, str]) -> list[Path]:
    """The caches of a server that runs with `env`. Most will not exist."""
    home = Path(env.get("HOME") or Path.home())
    cache_homes = {home / ".cache", Path(env.get("XDG_CACHE_HOME") or home / ".cache")}
    found = {Path(env[name]).expanduser() for name in _VARIABLES if env.get(name)}
    found |= {cache_home / name for cache_home in cache_homes for name in _IN_CACHE_HOME}
    found |= {home / name for name in _IN_HOME}
    found.add(hub_cache(env))
    with suppress(KeyError, OSError):  # a user without a name
        found.add(Path(env.get("TMPDIR") or tempfile.gettempdir(), f"torchinductor_{getpass.getuser()}"))
    return sorted(found)


def total_bytes(roots: Iterable[Path]) -> int:
    """Leaves out logs, which grow even while nothing is achieved."""
    total = 0
    for root in roots:
        for folder, _, names in os.walk(root):
            for name in names:
                with suppress(OSError):  # a compiler's temporary file
                    total += 0 if name.endswith(".log") else Path(folder, name).lstat().st_size
    return total


def container_volumes(options: Iterable[str]) -> list[str]:
    """Options for `docker run` that let the compile caches outlive a container, unless the user's own do."""
    targets = {part.removeprefix("target=").removeprefix("dst=").rstrip("/") for part in _parts(options)}
    words = []
    for name in _IN_CONTAINER:
        cache = Path("/root/.cache", name)
        if targets.isdisjoint(map(str, (cache, *cache.parents))):
            words += ["-v", f"arbor-{os.getuid()}-{name}:{cache}"]
    return words


def _parts(options: Iterable[str]) -> list[str]:
    return [part for option in options for part in option.replace(",", ":").split(":")[1:]]
