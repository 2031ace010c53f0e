"""The scalar metadata of a GGUF file. The `gguf` package's reader takes seconds, since it parses the vocabulary."""

import mmap
import struct
from pathlib import Path

_SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING = 8


def read(file: Path) -> dict[str, str]:
    """Empty if the file is missing or damaged: the server's own message will say more."""
    try:
        with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if data.read(4) != b"GGUF":
                return {}
            _version, _tensors, count = (_number(data, code) for code in "IQQ")
            return {_value(data, _STRING): _value(data, _number(data, "I")) for _ in range(count)}
    except (OSError, ValueError, OverflowError, RecursionError, struct.error):
        return {}


def model_type(header: dict[str, str]) -> str | None:
    """As llama-quantize names it, such as F16 or Q4_K_M."""
    from gguf import LlamaFileType  # late, since it imports numpy

    names = {str(kind.value): kind.name.partition("_")[2] for kind in LlamaFileType}
    return names.get(header.get("general.file_type", "")) or None


def _value(data: mmap.mmap, kind: int) -> str:
    if kind in _SCALARS:
        return str(_number(data, _SCALARS[kind]))
    if kind == _STRING:
        return data.read(_number(data, "Q")).decode(errors="replace")
    element, count = _number(data, "I"), _number(data, "Q")
    for _ in range(count):
        _value(data, element)
    return ""


def _number(data: mmap.mmap, code: str) -> int:
    number: int = struct.unpack("<" + code, data.read(struct.calcsize(code)))[0]
    return number
