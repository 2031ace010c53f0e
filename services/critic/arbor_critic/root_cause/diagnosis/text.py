"""Whatever a server printed, as short plain lines."""

import re
from collections.abc import Iterable, Iterator

LONGEST = 4000  # characters read of a line, half from each end
_SHOWN = 400
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def plain_lines(lines: Iterable[str]) -> Iterator[str]:
    """A carriage return ends a line too, since errors get printed over progress bars."""
    for given in lines:
        for line in given.splitlines():
            if len(line) > LONGEST:
                line = f"{line[: LONGEST // 2]} ... {line[-LONGEST // 2 :]}"
            if line := (_ESCAPES.sub("", line) if "\x1b" in line else line).rstrip():
                yield line


def excerpt(line: str, position: int = 0) -> str:
    """Printable and short. A long line is cut around the position that matters."""
    start = max(0, min(position - _SHOWN // 4, len(line) - _SHOWN))
    return "".join(char if char.isprintable() else " " for char in line[start : start + _SHOWN]).strip()
