"""The scalar metadata of a GGUF file. The `gguf` package's reader takes seconds, since it parses the vocabulary."""

import mmap
import struct
from pathlib import Path

# The `struct` format of each of GGUF's scalar types. Of the remaining two, 8 is a string and 9 an array.
_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING = 8


def read(file: Path) -> dict[str, str]:
    """Empty if the file is missing or damaged: the server's own message will say more."""
    try:
        with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if data.read(4) != b"GGUF":
                return {}
            _version, _tensors, count = (_read_number(data, code) for code in "IQQ")
            header = {}
            for _ in range(count):
                key = _read_value(data, _STRING)
                header[key] = _read_value(data, _read_number(data, "I"))
            return header
    except (OSError, ValueError, OverflowError, RecursionError, struct.error):
        return {}


def model_type(header: dict[str, str]) -> str | None:
    """The type of the weights as llama-quantize names it, such as F16 or Q4_K_M."""
    from gguf import LlamaFileType  # late, since it imports numpy

    names = {str(kind.value): kind.name.partition("_")[2] for kind in LlamaFileType}
    return names.get(header.get("general.file_type", "")) or None


def _read_value(data: mmap.mmap, kind: int) -> str:
    if kind in _SCALARS:
        return str(_read_number(data, _SCALARS[kind]))
    if kind == _STRING:
        return data.read(_read_number(data, "Q")).decode(errors="replace")
    element_kind = _read_number(data, "I")  # an array, which is skipped
    count = _read_number(data, "Q")
    for _ in range(count):
        _read_value(data, element_kind)
    return ""


def _read_number(data: mmap.mmap, code: str) -> int:
    number: int = struct.unpack("<" + code, data.read(struct.calcsize(code)))[0]
    return number
