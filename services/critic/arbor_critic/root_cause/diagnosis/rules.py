"""The rules, and what they make of one line. RE2 tries them all in one pass, in linear time whatever the text."""

from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, Literal, NamedTuple

import re2  # type: ignore[import-untyped]
from pydantic import ConfigDict, TypeAdapter
from ruamel.yaml import YAML

from arbor_schemas.causes import Cause
from arbor_schemas.model import Model

Rank = Literal["root", "symptom", "aftermath", "hint", "noise"]  # the most telling first
Mark = Literal["quoted", "warning", "raised", "error", "ready", "progress", "dying"]


class Rule(Model):
    """The fields are explained at the top of rules.yaml."""

    model_config = ConfigDict(extra="forbid")
    about: str
    cause: Cause
    rank: Rank
    match: str
    lines: Literal["errors", "plain", "all"] = "plain"
    repeats: int = 1
    only: Literal["starting", "last"] | None = None

    def trusts(self, marks: frozenset[Mark]) -> bool:
        if "warning" in marks and "raised" not in marks:
            return self.lines == "all"
        return self.lines != "errors" or "error" in marks


class Reading(NamedTuple):
    rules: tuple[Rule, ...]  # in the file's order
    marks: frozenset[Mark]


class Rulebook:
    def __init__(self, rules: Sequence[Rule], marks: dict[Mark, str]) -> None:
        self._rules, self._marks = rules, list(marks)
        self._quoted = _compile(marks["quoted"])
        self._all = re2.Set.SearchSet(_options())
        for patterns in (*(rule.match for rule in rules), *marks.values()):
            self._all.Add(_either(patterns))
        self._all.Compile()
        self._interpret = lru_cache(1000)(self._reading)

    def read(self, line: str) -> Reading:
        data = _bytes(line)
        reading = self._match(data)
        if "quoted" in reading.marks and len(reading.rules) + len(reading.marks) > 1:
            return self._match(data[: self._quoted.search(data).start()])
        return reading

    def _match(self, data: bytes) -> Reading:
        return self._interpret(*self._all.Match(data) or ())

    def _reading(self, *found: int) -> Reading:
        count = len(self._rules)
        marks = frozenset(self._marks[index - count] for index in found if index >= count)
        rules = (self._rules[index] for index in sorted(found) if index < count)
        return Reading(tuple(rule for rule in rules if rule.trusts(marks)), marks)


@cache
def rulebook() -> Rulebook:
    rules = TypeAdapter(list[Rule]).validate_python(_load("rules.yaml"))
    return Rulebook(rules, TypeAdapter(dict[Mark, str]).validate_python(_load("marks.yaml")))


def position(rule: Rule, line: str) -> int:
    return int(_compile(rule.match).search(_bytes(line)).start())


def _load(name: str) -> object:
    return YAML(typ="safe").load((files(__package__) / name).read_text())


def _bytes(line: str) -> bytes:
    return line.encode("ascii", "replace")  # one byte a character, so that positions agree


def _either(patterns: str) -> bytes:
    return "|".join(f"(?:{pattern})" for pattern in patterns.splitlines()).encode()


def _compile(patterns: str) -> Any:
    return re2.compile(_either(patterns), _options())


def _options() -> Any:
    options = re2.Options()
    options.case_sensitive, options.never_capture = False, True
    options.encoding, options.max_mem = re2.Options.Encoding.LATIN1, 64 << 20
    return options
