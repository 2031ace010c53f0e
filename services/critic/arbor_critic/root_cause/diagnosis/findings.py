"""Follow a log, forget what the server survived, and name the earliest of the most telling findings."""

import signal
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import get_args

from arbor_critic.root_cause.diagnosis.rules import Rank, Reading, Rule, position, rulebook
from arbor_critic.root_cause.diagnosis.text import excerpt, plain_lines
from arbor_schemas.causes import Diagnosis

_EVIDENCE = 5
_RECOVERY = 3  # lines of progress that show an error was survived; work in flight can print one or two
_WEAK = ("hint", "noise")
_SIGNALS = {number.value: number.name for number in signal.Signals}


def diagnose(lines: Iterable[str], exit_code: int | None = None, stalled: bool = False) -> Diagnosis:
    """`exit_code` is -N or 128+N for a signal. `stalled`: the caller saw no progress until its time limit."""
    findings, line = Findings(), ""
    read = rulebook().read
    for line in plain_lines(lines):
        findings.note(line, read(line))
    if ending := _ending(exit_code, stalled):
        findings.note(ending, read(ending))
    else:
        findings.note_last(line, read(line))
    return findings.diagnosis()


def _ending(exit_code: int | None, stalled: bool) -> str | None:
    """How the server ended, as one more line for the rules. After a stall, any signal was the caller's own."""
    if stalled:
        return "The server made no progress until the time limit"
    if exit_code is None:
        return None
    name = _SIGNALS.get(-exit_code if exit_code < 0 else exit_code - 128)
    return f"The server died of {name}" if name else f"The server ended with status {exit_code}"


@dataclass
class Finding:
    rule: Rule
    lines: list[str] = field(default_factory=list)
    count: int = 0
    progress: int = 0  # since it was last seen

    def survived(self) -> bool:
        return self.progress >= (1 if self.rule.rank in _WEAK else _RECOVERY)


class Findings:
    """At most one for each rule, in order of appearance: that bounds the memory."""

    def __init__(self) -> None:
        self._open: dict[str, Finding] = {}
        self._serving = self._dying = False

    def note(self, line: str, reading: Reading) -> None:
        for rule in reading.rules:
            if rule.only is None or (rule.only == "starting" and not self._serving):
                self._add(rule, line)
                break
        if "dying" in reading.marks:
            self._dying = True
        elif "ready" in reading.marks:
            self._open, self._serving, self._dying = {}, True, False
        elif "progress" in reading.marks and self._open and not self._dying:
            self._advance()

    def note_last(self, line: str, reading: Reading) -> None:
        for rule in reading.rules:
            if rule.only == "last":
                self._add(rule, line)

    def diagnosis(self) -> Diagnosis:
        standing = [found for found in self._open.values() if found.count >= found.rule.repeats]
        standing.sort(key=lambda found: get_args(Rank).index(found.rule.rank))
        if not standing:
            return Diagnosis(cause="unknown")
        cause = standing[0].rule.cause
        telling = [found for found in standing if found.rule.cause == cause]
        telling += [found for found in standing if found.rule.cause != cause and found.rule.rank not in _WEAK]
        shown = (excerpt(line, position(found.rule, line)) for found in telling for line in found.lines)
        return Diagnosis(cause=cause, evidence=tuple(dict.fromkeys(shown))[:_EVIDENCE])

    def _add(self, rule: Rule, line: str) -> None:
        found = self._open.get(rule.about) or self._open.setdefault(rule.about, Finding(rule))
        found.count, found.progress = found.count + 1, 0
        if len(found.lines) < 2 and line not in found.lines:  # every rank repeats it, so leave room for the others
            found.lines.append(line)

    def _advance(self) -> None:
        for found in self._open.values():
            found.progress += 1
        self._open = {about: found for about, found in self._open.items() if not found.survived()}
