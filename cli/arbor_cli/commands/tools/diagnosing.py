"""`arbor diagnose`: a log from a file or a pipe, plain or gzipped, read in bounded memory."""

import sys
import zlib
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path
from typing import TextIO

from arbor_cli.view import text
from arbor_critic.root_cause.diagnosis import diagnose
from arbor_critic.root_cause.diagnosis.text import MAX_LINE_LENGTH
from arbor_profiler.profiling.text_files import open_text
from arbor_schemas.errors import BadInput

_CHUNK_SIZE = 65_536  # characters


def show(file: str, exit_code: int | None, json: bool) -> None:
    try:
        with _open(file) as stream:
            diagnosis = diagnose(_lines(open_text(stream)), exit_code)
    except (OSError, EOFError, zlib.error) as error:
        raise BadInput(f"cannot read {file}: {getattr(error, 'strerror', None) or error}") from error
    if json:
        text.print_json({"cause": diagnosis.cause, "blame": diagnosis.blame, "evidence": diagnosis.evidence})
    else:
        text.print_lines([f"cause: {diagnosis.cause}", f"blame: {diagnosis.blame}"])
        text.print_lines(f"  {line}" for line in diagnosis.evidence)


def _open(file: str) -> BufferedReader:
    if file == "-":
        return open(sys.stdin.fileno(), "rb", closefd=False)
    return Path(file).open("rb")


def _lines(stream: TextIO) -> Iterator[str]:
    """Keeps only the two ends of a very long line, since the rules read no more than that."""
    while line := stream.readline(_CHUNK_SIZE):
        while not line.endswith("\n"):
            chunk = stream.readline(_CHUNK_SIZE)
            if not chunk:
                break
            head, rest = line[:MAX_LINE_LENGTH], line[MAX_LINE_LENGTH:]
            line = head + rest[-MAX_LINE_LENGTH:] + chunk
        yield line
