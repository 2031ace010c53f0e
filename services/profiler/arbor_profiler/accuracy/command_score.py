"""Finds the score in what the user's accuracy command printed."""

import json
import math
import re

_REMEDY = "make goal.accuracy.command end with a line such as `accuracy: 0.71`, where higher is better"
_SCORE_NAMES = ("score", "accuracy", "acc", "exact_match")
_LABELLED_SCORE = re.compile(
    rf"(?<![a-z])(?:{'|'.join(_SCORE_NAMES)})['\"]?\s*[:=]\s*(\S+(?: ?[%/] ?\d*)?.*)", re.IGNORECASE
)
_NUMBER = re.compile(r"(\d+(?:\.\d+)?(?:e-\d+)?|\.\d+)(?: ?(%)| ?/ ?([1-9]\d*))?")
_AFTER_NUMBER = re.compile(r"\.?$|[,;.]\s|\}|\s+(?:[(\[|±]|\+/?-|(?:on|over)\b|\w+ ?[:=])")
_PROGRESS_BAR = re.compile(r"\d%\s*\||\d ?(?:it/s|s/it)|[█━]|\[[=#]+>?[ .-]*\]")
_DURATION = re.compile(r"(?<![a-z])(?:time|took|elapsed|duration|latency|seconds)(?![a-z])[^\d]*$", re.IGNORECASE)
_LOWER_IS_BETTER = re.compile(r"↓|perplexity|bits_per_byte")  # older tables have no arrows
_ANSI_ESCAPE = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")


def parse_score(output: str) -> float:
    """A percentage or a fraction becomes a share; any other number stays as it is. Raises `ValueError` without one."""
    lines = [line.rstrip() for line in _ANSI_ESCAPE.sub("", output).splitlines()]
    lines = [line for line in lines if line and not _PROGRESS_BAR.search(line)]
    text = _table_score(lines) or _labelled_score(lines) or _bare_score(lines)
    if not text:
        raise ValueError(f"the accuracy command printed no score; {_REMEDY}")
    match = _NUMBER.match(text)
    if not match or not _AFTER_NUMBER.match(text, match.end()) or not math.isfinite(float(match[1])):
        raise ValueError(f"the accuracy command printed {text[:40]!r} as its score; {_REMEDY}")
    number, percent_sign, denominator = match.groups()
    if percent_sign:
        return float(number) / 100
    return float(number) / float(denominator or 1)


def _table_score(lines: list[str]) -> str | None:
    """The first value in lm-eval's table."""
    header: list[str] = []
    for line in lines:
        cells = [cell.strip() for cell in line.split("|")]
        if _is_table_header(cells):
            header = cells
        elif len(cells) == len(header):
            value = cells[header.index("Value")]
            if not value.strip("-:"):  # a rule, or a group's heading
                continue
            if _LOWER_IS_BETTER.search(line):
                raise ValueError(f"lower is better for the first metric in the table; use another task, or {_REMEDY}")
            return value
    return None


def _is_table_header(cells: list[str]) -> bool:
    return "Metric" in cells and "Value" in cells and any(title in cells for title in ("Tasks", "Task", "Groups"))


def _labelled_score(lines: list[str]) -> str | None:
    """What follows the last mention of a score's name, in JSON or in words."""
    for index in reversed(range(len(lines))):
        line = lines[index]
        fields = _json_object_at(lines, index) if line.startswith("{") else {}
        if fields:
            for name in _SCORE_NAMES:
                if name in fields:
                    return str(fields[name])
            continue
        match = _LABELLED_SCORE.search(line)
        if match and not _labels_something_else(line[: match.start()]):
            return match[1]
    return None


def _json_object_at(lines: list[str], index: int) -> dict[str, object]:
    text = lines[index] if lines[index].endswith("}") else "\n".join(lines[index:])
    try:
        fields, _ = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return {}
    return {key.lower(): value for key, value in fields.items()}


def _labels_something_else(before_name: str) -> bool:
    """Whether the name is a key inside a larger JSON object, or belongs to a threshold or a duration."""
    is_nested_key = re.search(r'^\s+"\w*$', before_name)
    is_threshold = re.search(r"\b(?:min|max|target|expected)\W?_?$", before_name.lower())
    return bool(is_nested_key or is_threshold or _DURATION.search(before_name))


def _bare_score(lines: list[str]) -> str | None:
    """A last line that is only a number, unless the line above makes it a duration or a step of a counter."""
    last = lines[-1].strip() if lines else ""
    above = lines[-2].strip() if len(lines) > 1 else ""
    is_counter = "/" in last or _NUMBER.fullmatch(above)
    is_duration = above.endswith(":") and _DURATION.search(above)
    if is_counter or is_duration or not _NUMBER.fullmatch(last):
        return None
    return last
