"""Reads a log line by line, forgets the errors that the server survived, and names the earliest of the best rank."""

import signal
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import get_args

from arbor_critic.root_cause.diagnosis.rules import LineMatch, Rank, Rule, match_position, rulebook
from arbor_critic.root_cause.diagnosis.text import excerpt, plain_lines
from arbor_critic.root_cause.diagnosis.tracebacks import Tracebacks
from arbor_schemas.causes import Diagnosis

_MAX_EVIDENCE_LINES = 5
_MAX_LINES_PER_RULE = 2  # every worker repeats an error, so leave room for the lines of other rules
_RECOVERY_LINES = 3  # lines of progress that show an error was survived; work in flight can print one or two
_WEAK_RANKS = ("hint", "noise")
_SIGNAL_NAMES = {number.value: number.name for number in signal.Signals}


def diagnose(lines: Iterable[str], exit_code: int | None = None, stalled: bool = False) -> Diagnosis:
    """`exit_code` is -N or 128+N for a signal. `stalled` means that the caller saw no progress until its time limit."""
    rules = rulebook()
    findings = Findings()
    line = ""
    for line in plain_lines(lines):
        findings.add_line(line, rules.match(line))
    if stalled:  # any signal after a stall was the caller's own
        findings.add_line("The server made no progress until the time limit", rules.match_ending("stall"))
    elif exit_code is None:
        findings.add_last_line(line, rules.match(line))
    elif name := _signal_name(exit_code):
        findings.add_line(f"The server died of {name}", rules.match_ending(name, "signal"))
    return findings.diagnosis()


def _signal_name(exit_code: int) -> str | None:
    return _SIGNAL_NAMES.get(-exit_code if exit_code < 0 else exit_code - 128)


@dataclass
class Finding:
    """The matches of one rule."""

    rule: Rule
    lines: list[str] = field(default_factory=list)
    count: int = 0
    progress_lines: int = 0  # since the last match

    def survived(self) -> bool:
        needed = 1 if self.rule.rank in _WEAK_RANKS else _RECOVERY_LINES
        return self.progress_lines >= needed


class Findings:
    """The errors that the server has not survived, in order of appearance. One for each rule bounds the memory."""

    def __init__(self) -> None:
        self._by_rule: dict[str, Finding] = {}
        self._tracebacks = Tracebacks()
        self._serving = False
        self._dying = False

    def add_line(self, line: str, match: LineMatch) -> None:
        for rule in match.rules:
            if self._applies(rule):
                self._record(rule, line)
                break
        self._tracebacks.add_line(line)
        if "dying" in match.marks:
            self._dying = True
        elif "ready" in match.marks:
            self._by_rule = {}
            self._serving = True
            self._dying = False
        elif "progress" in match.marks and self._by_rule and not self._dying:
            self._count_progress()

    def add_last_line(self, line: str, match: LineMatch) -> None:
        for rule in match.rules:
            if rule.only == "last":
                self._record(rule, line)

    def diagnosis(self) -> Diagnosis:
        ranked = [finding for finding in self._by_rule.values() if finding.count >= finding.rule.repeats]
        ranked.sort(key=lambda finding: get_args(Rank).index(finding.rule.rank))
        if not ranked:
            return Diagnosis(cause="unknown")
        cause = ranked[0].rule.cause
        supporting = [finding for finding in ranked if finding.rule.cause == cause]
        others = [finding for finding in ranked if finding.rule.cause != cause and finding.rule.rank not in _WEAK_RANKS]
        excerpts = []
        for finding in supporting + others:
            excerpts += [excerpt(line, match_position(finding.rule, line)) for line in finding.lines]
        distinct = tuple(dict.fromkeys(excerpts))
        return Diagnosis(cause=cause, evidence=distinct[:_MAX_EVIDENCE_LINES])

    def _applies(self, rule: Rule) -> bool:
        in_time = rule.only is None or (rule.only == "starting" and not self._serving)
        return in_time and rule.applies_at(self._tracebacks.origin)

    def _record(self, rule: Rule, line: str) -> None:
        if rule.about not in self._by_rule:
            self._by_rule[rule.about] = Finding(rule)
        finding = self._by_rule[rule.about]
        finding.count += 1
        finding.progress_lines = 0
        if len(finding.lines) < _MAX_LINES_PER_RULE and line not in finding.lines:
            finding.lines.append(line)
            statement = self._tracebacks.origin.statement
            if "Assertion" in line and "assert " in statement:  # the condition names the settings
                finding.lines.append(statement)

    def _count_progress(self) -> None:
        for finding in self._by_rule.values():
            finding.progress_lines += 1
        self._by_rule = {about: finding for about, finding in self._by_rule.items() if not finding.survived()}
