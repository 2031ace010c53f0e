"""Matches one line against rules.yaml and marks.yaml. RE2 tries all the patterns in one pass, in linear time."""

from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, Literal, NamedTuple

import re2  # type: ignore[import-untyped]
from pydantic import ConfigDict, TypeAdapter
from ruamel.yaml import YAML

from arbor_critic.root_cause.diagnosis.tracebacks import Origin
from arbor_schemas.causes import Cause
from arbor_schemas.model import Model

Rank = Literal["root", "symptom", "aftermath", "hint", "noise"]  # the best first
Mark = Literal["quoted", "warning", "raised", "error", "ready", "progress", "dying"]


class Rule(Model):
    """The fields are explained at the top of rules.yaml."""

    model_config = ConfigDict(extra="forbid")
    about: str
    cause: Cause
    rank: Rank
    match: str = ""
    origin: str = ""
    endings: tuple[str, ...] = ()
    lines: Literal["errors", "plain", "all"] = "plain"
    repeats: int = 1
    only: Literal["starting", "last"] | None = None

    def applies_to(self, marks: frozenset[Mark]) -> bool:
        """Whether the rule counts on a line with these marks."""
        if "warning" in marks and "raised" not in marks:
            return self.lines == "all"
        return self.lines != "errors" or "error" in marks

    def applies_at(self, origin: Origin) -> bool:
        """Whether the rule counts for an exception that was raised there."""
        return not self.origin or _compile(self.origin).search(_encode(str(origin))) is not None


class LineMatch(NamedTuple):
    rules: tuple[Rule, ...]  # in the file's order
    marks: frozenset[Mark]


class Rulebook:
    def __init__(self, rules: Sequence[Rule], marks: dict[Mark, str]) -> None:
        self._rules = rules
        self._line_rules = [rule for rule in rules if rule.match]
        self._marks = list(marks)
        self._quoted = _compile(marks["quoted"])
        self._patterns = re2.Set.SearchSet(_options())  # numbered in this order: the rules', then the marks'
        for rule in self._line_rules:
            self._patterns.Add(_any_of(rule.match))
        for patterns in marks.values():
            self._patterns.Add(_any_of(patterns))
        self._patterns.Compile()
        self._cached_look_up = lru_cache(1000)(self._look_up)

    def match(self, line: str) -> LineMatch:
        """The rules and marks that apply to a line, without any part of it that only quotes something."""
        data = _encode(line)
        match = self._match_bytes(data)
        if "quoted" in match.marks and len(match.rules) + len(match.marks) > 1:
            quote_start = self._quoted.search(data).start()
            return self._match_bytes(data[:quote_start])
        return match

    def match_ending(self, *endings: str) -> LineMatch:
        """The rules that list any of these ways for a server to end."""
        rules = tuple(rule for rule in self._rules if set(endings).intersection(rule.endings))
        return LineMatch(rules, frozenset())

    def _match_bytes(self, data: bytes) -> LineMatch:
        indexes = self._patterns.Match(data) or ()
        return self._cached_look_up(*indexes)

    def _look_up(self, *indexes: int) -> LineMatch:
        rule_count = len(self._line_rules)
        marks = frozenset(self._marks[index - rule_count] for index in indexes if index >= rule_count)
        rules = (self._line_rules[index] for index in sorted(indexes) if index < rule_count)
        return LineMatch(tuple(rule for rule in rules if rule.applies_to(marks)), marks)


@cache
def rulebook() -> Rulebook:
    rules = TypeAdapter(list[Rule]).validate_python(_load("rules.yaml"))
    return Rulebook(rules, TypeAdapter(dict[Mark, str]).validate_python(_load("marks.yaml")))


def match_position(rule: Rule, line: str) -> int:
    """Where in the line the rule matches. 0 for a line that describes an ending."""
    match = _compile(rule.match).search(_encode(line))
    return int(match.start()) if match else 0


def _load(name: str) -> object:
    return YAML(typ="safe").load((files(__package__) / name).read_text())


def _encode(line: str) -> bytes:
    return line.encode("ascii", "replace")  # one byte a character, so that positions agree


def _any_of(patterns: str) -> bytes:
    return "|".join(f"(?:{pattern})" for pattern in patterns.splitlines()).encode()


@cache
def _compile(patterns: str) -> Any:
    return re2.compile(_any_of(patterns), _options())


def _options() -> Any:
    options = re2.Options()
    options.case_sensitive = False
    options.never_capture = True
    options.encoding = re2.Options.Encoding.LATIN1
    options.max_mem = 64 << 20
    return options
