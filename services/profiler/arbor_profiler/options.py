"""Reads and rewrites the options of a command, under any of their spellings."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from arbor_schemas.settings import Settings, Value
from arbor_schemas.survey import Flag, Survey

_OPTION = re.compile(r"--?[A-Za-z]")  # so -1 is a value


class _Piece(NamedTuple):
    words: Sequence[str]
    name: str = ""  # canonical; a positional word has none
    value: Value = True


def read(words: Sequence[str], survey: Survey, switches: Collection[str] = ()) -> Settings:
    """An option that neither the survey nor `switches` knows takes the next word, unless that is an option too."""
    return {piece.name: piece.value for piece in _pieces(words, survey, switches) if piece.name}


def write(words: Sequence[str], survey: Survey, settings: Mapping[str, Value]) -> list[str]:
    """Each setting replaces its last mention, and the others go; without one it comes at the end."""
    for key, value in settings.items():
        name = survey.canonical(key)
        pieces = list(_pieces(words, survey, [name] if isinstance(value, bool) else []))
        mentions = [index for index, piece in enumerate(pieces) if piece.name == name]
        place = mentions[-1] if mentions else len(pieces)
        joined = bool(mentions) and "=" in pieces[place].words[0]
        before = [word for piece in pieces[:place] if piece.name != name for word in piece.words]
        after = [word for piece in pieces[place + 1 :] for word in piece.words]
        words = [*before, *_spell(key, value, survey.flag(key), joined), *after]
    return list(words)


def _spell(name: str, value: Value, flag: Flag | None, joined: bool) -> list[str]:
    if flag is None:
        if isinstance(value, bool):
            return [name] if value else []
        return [f"{name}={value}"] if joined else [name, value]
    if flag.takes_value:
        on, off = ("on", "off") if "on" in flag.choices else ("1", "0")
        return [flag.names[0], value if isinstance(value, str) else on if value else off]
    return [flag.names[0]] if enabled(value) != (name in flag.negations) else list(flag.negations[:1])


def enabled(value: Value) -> bool:
    return str(value).lower() in ("true", "on", "1", "enabled", "yes")


def _pieces(words: Sequence[str], survey: Survey, switches: Collection[str]) -> Iterator[_Piece]:
    index = 0
    while index < len(words):
        piece = _piece(words[index : index + 2], survey, switches)
        index += len(piece.words)
        yield piece


def _piece(words: Sequence[str], survey: Survey, switches: Collection[str]) -> _Piece:
    if not _OPTION.match(words[0]):
        return _Piece(words[:1])
    spelling, joined, value = words[0].partition("=")
    flag = survey.flag(spelling) or survey.flag(spelling.replace("_", "-"))
    name = flag.names[0] if flag else spelling
    if joined:
        return _Piece(words[:1], name, value)
    if len(words) > 1 and (flag.takes_value if flag else name not in switches and not _OPTION.match(words[1])):
        return _Piece(words, name, words[1])
    return _Piece(words[:1], name, not flag or spelling.replace("_", "-") not in flag.negations)
