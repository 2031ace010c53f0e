"""Whatever a server printed, as short plain lines."""

import re
from collections.abc import Iterable, Iterator

MAX_LINE_LENGTH = 4000  # characters read of a line, half from each end
_EXCERPT_LENGTH = 400
_ANSI_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def plain_lines(lines: Iterable[str]) -> Iterator[str]:
    """A carriage return ends a line too, since errors get printed over progress bars."""
    for chunk in lines:
        for line in chunk.splitlines():
            if len(line) > MAX_LINE_LENGTH:
                line = f"{line[: MAX_LINE_LENGTH // 2]} ... {line[-MAX_LINE_LENGTH // 2 :]}"
            if "\x1b" in line:  # much faster than the search
                line = _ANSI_ESCAPE.sub("", line)
            line = line.rstrip()
            if line:
                yield line


def excerpt(line: str, position: int = 0) -> str:
    """Printable and short. A long line is cut around the position that matters."""
    start = max(0, min(position - _EXCERPT_LENGTH // 4, len(line) - _EXCERPT_LENGTH))
    return "".join(char if char.isprintable() else " " for char in line[start : start + _EXCERPT_LENGTH]).strip()
