"""A file's rows, in the format that its name or else its first line shows."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from arbor_cli.campaign_file.datasets import json_rows, tables
from arbor_cli.campaign_file.datasets.rows import BadFile, Row

FORMATS = "save it as .jsonl, .json, .csv, .tsv or .txt, in UTF-8"
_JSON = re.compile(r"""\s*(?:\[\s*)?(?:\{\s*["']|[{\[]\s*\Z)|\s*\[\s*\"""")
_PROSE = re.compile(r"[,;] |[.?!]\s*$")
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


def rows(path: Path) -> Iterator[Row]:
    rest, suffix = _lines(path), path.suffix.lower()
    head = list(islice(rest, tables.HEADER_LINES))
    lines, opening = chain(head, rest), next(filter(str.strip, head), "")
    if opening.startswith("version https://git-lfs"):
        raise BadFile("is a Git LFS pointer, not the data; run git lfs pull")
    if suffix in (".json", ".jsonl", ".ndjson") or _JSON.match(opening):
        return json_rows.rows(lines, wrapped=suffix not in (".jsonl", ".ndjson"))
    if suffix in (".csv", ".tsv") or (tables.delimiter(opening) and not _PROSE.search(opening)):
        return tables.rows(lines)
    if suffix not in ("", ".txt", ".text"):
        raise BadFile(f"{suffix} files are not read; {FORMATS}")
    return (Row(f"line {number}", line.strip()) for number, line in enumerate(lines, 1) if line.strip())


def _lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8", errors="surrogateescape") as file:
        for number, line in enumerate(file, 1):
            if _NOT_TEXT.search(line):
                raise BadFile(f"is not UTF-8 text; {FORMATS}", f"line {number}")
            yield line.removeprefix("\ufeff")  # on any line, as files get joined with cat
