"""`arbor diagnose`: a log from a file or a pipe, plain or gzipped, read in bounded memory."""

import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from arbor_cli.view import text
from arbor_critic.root_cause.diagnosis import diagnose
from arbor_critic.root_cause.diagnosis.text import LONGEST
from arbor_profiler.profiling.text_files import decoded
from arbor_schemas.errors import BadInput

_PIECE = 1 << 16


def show(file: str, exit_code: int | None, json: bool) -> None:
    try:
        with open(sys.stdin.fileno(), "rb", closefd=False) if file == "-" else Path(file).open("rb") as stream:
            found = diagnose(_lines(decoded(stream)), exit_code)
    except (OSError, EOFError, zlib.error) as error:
        raise BadInput(f"cannot read {file}: {getattr(error, 'strerror', None) or error}") from error
    if json:
        text.print_json({"cause": found.cause, "blame": found.blame, "evidence": found.evidence})
    else:
        text.print_lines([f"cause: {found.cause}", f"blame: {found.blame}", *(f"  {line}" for line in found.evidence)])


def _lines(stream: TextIO) -> Iterator[str]:
    """Of an enormous line only the ends are held, since the rules read no more."""
    while line := stream.readline(_PIECE):
        while not line.endswith("\n") and (more := stream.readline(_PIECE)):
            line = line[:LONGEST] + line[LONGEST:][-LONGEST:] + more
        yield line
