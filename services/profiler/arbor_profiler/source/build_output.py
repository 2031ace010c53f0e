"""Cuts a build's output to what its author needs: the errors, and the warnings in the files that they edited."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

# As GCC and Clang write it, or nvcc: `a.c:3:1: warning:`, `a.cu(3): warning #177-D:`.
_DIAGNOSTIC = re.compile(r"(?P<file>\S+?)(?::\d+){0,2}(?:\(\d+\))?: (?:fatal )?(?P<kind>error|warning|note)\b")
_CONTEXT = re.compile(
    r"In file included from |\s+(inlined )?from \S|\S+: (In |At )|\S+:\d+:(\d+:)?\s+required "
    r"|In [a-z ]*(function|constructor|destructor)\b"  # GCC names no file before code that it has inlined
)
_PROGRESS = re.compile(r"\[\s*\d+(%|/\d+)\] |-- |g?make(\[\d+\])?: (Entering|Leaving) |\d+ warnings? generated")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_MAX_ERRORS = 12
_MAX_WARNINGS = 8
_LINES_PER_DIAGNOSTIC = 14
_OTHER_LINES_PER_END = 20
_LAST_LINES = 5  # of a build that succeeded
_MAX_LINE_LENGTH = 400


@dataclass
class _Diagnostic:
    kind: str  # error or warning
    file: str
    headline: str
    lines: list[str] = field(default_factory=list)  # with its context, its source excerpt and its notes


def condense(output: str, edited: Collection[str], succeeded: bool) -> str:
    """`edited` holds paths relative to the source. After a failure, what a linker or a script said is kept too."""
    diagnostics, other = _parse(_COLOUR.sub("", output))
    distinct = {diagnostic.headline: diagnostic for diagnostic in diagnostics}.values()
    errors = [each for each in distinct if each.kind == "error"]
    warnings = [each for each in distinct if each.kind == "warning"]
    own_warnings = [each for each in warnings if _is_in(each.file, edited)][:_MAX_WARNINGS]
    lines = []
    for diagnostic in (*errors[:_MAX_ERRORS], *own_warnings):
        lines += _ends(diagnostic.lines, _LINES_PER_DIAGNOSTIC // 2)
    lines += other[-_LAST_LINES:] if succeeded else _ends(other, _OTHER_LINES_PER_END)
    if len(errors) > _MAX_ERRORS:
        lines.append(f"[errors left out: {len(errors) - _MAX_ERRORS}]")
    if len(warnings) > len(own_warnings):
        lines.append(f"[warnings left out: {len(warnings) - len(own_warnings)}]")
    return "\n".join(line[:_MAX_LINE_LENGTH] for line in lines)


def edited_files(patch: str) -> list[str]:
    return re.findall(r"^\+\+\+ b/(.+?)\t?$", patch, re.MULTILINE)


def _parse(output: str) -> tuple[list[_Diagnostic], list[str]]:
    """The diagnostics, and the lines that belong to none."""
    diagnostics: list[_Diagnostic] = []
    other: list[str] = []
    context: list[str] = []  # comes before the diagnostic that it belongs to
    current = None
    for line in _without_progress(output):
        match = _DIAGNOSTIC.match(line[:1000])
        if match and match["kind"] != "note":
            current = _Diagnostic(match["kind"], match["file"], line)
            diagnostics.append(current)
        elif not match and _CONTEXT.match(line):
            context.append(line)
            continue
        elif not match and not line[0].isspace():
            current = None
        elif context and not match:  # the excerpt of a line of context
            context.append(line)
            continue
        (current.lines if current else other).extend([*context, line])
        context = []
    return diagnostics, other + context


def _without_progress(output: str) -> Iterator[str]:
    return (line for line in output.splitlines() if line.strip() and not _PROGRESS.match(line))


def _is_in(file: str, edited: Collection[str]) -> bool:
    """A compiler's path may be absolute, or relative to any folder, so the file's name decides."""
    return file.rpartition("/")[2] in {path.rpartition("/")[2] for path in edited}


def _ends(lines: list[str], per_end: int) -> list[str]:
    left_out = len(lines) - 2 * per_end
    return [*lines[:per_end], f"[{left_out} lines left out]", *lines[-per_end:]] if left_out > 1 else lines
