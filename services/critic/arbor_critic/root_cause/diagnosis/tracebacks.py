"""Where a Python exception was raised. That often says more than its message, and an assertion may have none."""

import re
from typing import NamedTuple

_FRAME = re.compile(r'File "[^"]+", line \d+, in ')
_MAX_STATEMENT_LINES = 8  # Python 3.13 prints a statement's every line, each with a line of carets


class Origin(NamedTuple):
    frame: str = ""  # the traceback's line that names the file and the function
    statement: str = ""  # the line of source below it

    def __str__(self) -> str:
        return f"{self.frame} {self.statement}"


class Tracebacks:
    """Follows the innermost frame of the traceback that is being printed."""

    def __init__(self) -> None:
        self.origin = Origin()
        self._lines_left = 0

    def add_line(self, line: str) -> None:
        if 'File "' in line and _FRAME.search(line):  # the first test is much faster
            self.origin = Origin(line)
            self._lines_left = _MAX_STATEMENT_LINES
        elif self._lines_left:
            self._lines_left -= 1
            if not self._lines_left:
                self.origin = Origin()
            elif not self.origin.statement:
                self.origin = Origin(self.origin.frame, line)
