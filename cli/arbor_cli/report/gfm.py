"""GitHub's Markdown, written so that any text stays text.

A backslash is not enough there: GitHub finds `@name`, `#12`, `:smile:`, `$x$` and addresses after it has parsed the
Markdown. It leaves only code alone, so every word that is not plain is written as code.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from arbor_cli.printable import escape_unprintable

_PLAIN_WORD = re.compile(r"(?!.*(?i:www\.|gh-\d))\(?[^\W_]+(?:[-'/.,][^\W_]+)*%?\)?[.,;:]?")


def prose(text: str) -> str:
    """On one line, which starts no list, heading or quote."""
    words = escape_unprintable(" ".join(text.split())).split()
    runs = []
    for is_plain, group in groupby(words, key=lambda word: bool(_PLAIN_WORD.fullmatch(word))):
        run = " ".join(group)
        runs.append(run if is_plain else _code_in_sentence(run))
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", " ".join(runs))


def _code_in_sentence(text: str) -> str:
    """The punctuation that follows is the sentence's."""
    return code(text[:-1]) + text[-1] if len(text) > 1 and text[-1] in ".,;:" else code(text)


def code(text: str) -> str:
    text = escape_unprintable(text) or " "
    ticks = _longer_than_any(text, minimum=1)
    needs_padding = text.strip() and (text[0] in "` " or text[-1] in "` ")  # a parser takes a space off each end
    return f"{ticks} {text} {ticks}" if needs_padding else f"{ticks}{text}{ticks}"


def code_block(text: str, language: str = "text") -> str:
    lines = ["\t".join(map(escape_unprintable, line.split("\t"))) for line in text.removesuffix("\n").split("\n")]
    fence = _longer_than_any(text, minimum=3)
    return "\n".join([fence + language, *lines, fence])


def _longer_than_any(text: str, minimum: int) -> str:
    return "`" * max([minimum, *(len(run) + 1 for run in re.findall("`+", text))])


def bullets(items: Iterable[str]) -> str:
    """The items are Markdown, as are a table's cells and the blocks that are folded."""
    return "\n".join("- " + item.replace("\n", "\n  ") for item in items)


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def folded(summary: str, *blocks: str) -> str:
    """`summary` is HTML, so it must be Arbor's own words."""
    return "\n\n".join([f"<details><summary>{summary}</summary>", *blocks, "</details>"])
