"""Reads and rewrites the options of a command, under any of their spellings."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from arbor_profiler.command import json_options
from arbor_profiler.command.wrappers import ARGS
from arbor_schemas.settings import Settings, Value
from arbor_schemas.survey import Flag, Survey

_OPTION = re.compile(r"--?[A-Za-z]")  # so -1 is a value


class _Piece(NamedTuple):
    words: Sequence[str]
    name: str = ""  # canonical; a positional word has none
    value: Value = True


def read(words: Sequence[str], survey: Survey, switches: Collection[str] = ()) -> Settings:
    """An option that neither the survey nor `switches` knows takes the next word, unless that is an option too."""
    given = {piece.name: piece.value for piece in _pieces(words, survey, switches) if piece.name}
    return {key: text for item in given.items() for key, text in json_options.fields(*item).items()} | given


def positionals(words: Sequence[str], survey: Survey) -> list[str]:
    return [piece.words[0] for piece in _pieces(words, survey, ()) if not piece.name and piece.words[0] != ARGS]


def write(words: Sequence[str], survey: Survey, settings: Mapping[str, Value]) -> list[str]:
    """Each setting replaces its last mention, and the others go; without one it comes at `{args}`, or at the end."""
    for key, value in settings.items():
        fields = json_options.fields(key, value) if survey.flag(key) else {}
        for field in (fields or {key: value}).items():
            words = _replace(words, survey, *_merged(words, survey, *field))
    return list(words)


def _merged(words: Sequence[str], survey: Survey, key: str, value: Value) -> tuple[str, Value]:
    """A field joins the user's own JSON. If they give fields one by one, so do we: vLLM would ignore an object."""
    if "." not in key or survey.flag(key) or not (flag := survey.flag(key.partition(".")[0])):
        return key, value
    name = flag.names[0]
    given = {piece.name: piece.value for piece in _pieces(words, survey, ())}
    if any(other.startswith(f"{name}.") for other in given):
        return f"{name}.{key.partition('.')[2]}", value if isinstance(value, str) else str(value).lower()
    return name, json_options.merge(given.get(name, survey.settings.get(name, "{}")), key, value)


def _replace(words: Sequence[str], survey: Survey, key: str, value: Value) -> list[str]:
    name = survey.canonical(key)
    pieces = list(_pieces(words, survey, [name] if isinstance(value, bool) else []))
    mentions = [index for index, piece in enumerate(pieces) if piece.name == name]
    end = next((index for index, piece in enumerate(pieces) if piece.words[0] == ARGS), len(pieces))
    place = mentions[-1] if mentions else end
    joined = bool(mentions) and "=" in pieces[place].words[0]
    before, after = (
        [word for piece in side if piece.name != name for word in piece.words]
        for side in (pieces[:place], pieces[place:])
    )
    return [*before, *_spell(key, value, survey.flag(key), joined), *after]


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
    name, flag = _identify(spelling, survey)
    if joined:
        return _Piece(words[:1], name, value)
    followed = len(words) > 1 and words[1] != ARGS and not survey.flag(words[1])  # a value may be optional
    if followed and (flag.takes_value if flag else name not in switches and not _OPTION.match(words[1])):
        return _Piece(words, name, words[1])
    return _Piece(words[:1], name, not flag or spelling.replace("_", "-") not in flag.negations)


def _identify(spelling: str, survey: Survey) -> tuple[str, Flag | None]:
    """Also `--cache_type`, `-cc.mode` for a field, and `--tp` for the one flag that starts so, as argparse allows."""
    stem, dot, field = (spelling, "", "") if survey.flag(spelling) else spelling.partition(".")
    flag = survey.flag(stem) or survey.flag(stem.replace("_", "-"))
    if not flag and stem.startswith("--"):
        longer = [known for known in survey.flags if any(name.startswith(stem) for name in known.names)]
        flag = longer[0] if len(longer) == 1 else None
    return (flag.names[0] + dot + field if flag else spelling), flag
