"""Settings that never took effect. A launch says nothing for or against such a setting."""

import re

from arbor_critic.root_cause.suspects import mentions, new_settings
from arbor_schemas.actions import Action
from arbor_schemas.events import Finding
from arbor_schemas.settings import Value
from arbor_schemas.state import State, Trial

_IGNORED = re.compile(
    r"\b(is|are|be|was|were|being) (ignored|unused|not used)\b|\bignoring\b|\b(has|have) no effect\b"
    r"|\b(not supported|unsupported|not compatible)\b.*\b(disabl|fall(ing|s)? ?back|forcing)",
    re.IGNORECASE,
)
# Every match of that pattern holds one of these, which are much faster to find in a long log.
_KEYWORDS = ("ignor", "no effect", "not supported", "unsupported", "not compatible", "unused", "not used")
_CONJUNCTION = re.compile(r"\b(?:without|unless|when|because|since|with|use)\b")
_MAX_LINE_LENGTH = 400  # a longer line is an echo of all the arguments


def find_inert_settings(state: State, trial: Trial, log: str) -> tuple[Finding, ...]:
    """One finding for each new setting of a screen that the server ignored, or whose sign is not in the log."""
    if trial.order.purpose != "screen" or not log:
        return ()
    settings = new_settings(state, trial)
    findings: dict[str, Finding] = {}
    for line in _ignored_warnings(log):
        subject = _CONJUNCTION.split(line)[0]  # in "A is ignored without B", only A is inert
        for key in settings:
            if mentions(state, subject, key):
                findings[key] = _finding(key, reason=line, log_text=line)

    signs = []
    for key, value in settings.items():
        if action := offered_action(state, key, value):
            signs.append((key, action.sign))
    signs += [(task.key, task.finished.sign) for task in state.tasks if task.finished and task.key in settings]
    for key, sign in signs:
        if sign not in log and key not in findings:
            findings[key] = _finding(key, reason=f"the server never logged {sign!r}", log_text=sign)
    return tuple(findings.values())


def offered_action(state: State, key: str, value: Value) -> Action | None:
    """The action on offer that gives this setting this value."""
    return next((action for action in state.actions if action.key == key and action.value == value), None)


def _finding(key: str, reason: str, log_text: str) -> Finding:
    return Finding(rule="inert", detail=f"{key} never took effect: {reason}", setting=key, log_text=log_text)


def _ignored_warnings(log: str) -> list[str]:
    """The distinct lines that say that something was ignored."""
    lowered = log.lower()
    if not any(keyword in lowered for keyword in _KEYWORDS):
        return []
    lines = dict.fromkeys(line for line in log.splitlines() if len(line) <= _MAX_LINE_LENGTH)
    return [line.strip() for line in lines if _IGNORED.search(line)]
