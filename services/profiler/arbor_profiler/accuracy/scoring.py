"""Task accuracy: how a question is put, whether a reply answers it, and the score that a command printed."""

import json
import math
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import Literal

from arbor_schemas.datasets import Conversation, Question

STOP: tuple[str, ...] = ("\nQuestion:", "\nQ:")  # a base model goes on to invent the next question
INSTRUCTION = 'Think step by step, then end with "The answer is" and the final answer.'


def prompt(question: Question, api: Literal["completions", "chat"]) -> Conversation:
    if api == "chat":
        return Conversation.of(f"{question.question}\n\n{INSTRUCTION}")
    return Conversation.of(f"{INSTRUCTION}\n\nQuestion: {question.question}\nAnswer: Let's think step by step.")


# Replies

_NUMBER = re.compile(
    r"(?P<minus>(?<![\w)])-)?(?<!\d)"
    r"(?P<digits>(?:\d{1,3}(?:,\d{3}){1,33}|\d{1,99})(?:\.\d{1,99})?|(?<![\w.])\.\d{1,99})(?!\d)"
    r"(?:/(?P<below>[1-9]\d{0,99}))?"
)
# The surest first. Chat models also start headings with ####, so it counts only on the last line or before a number.
_MARKS = (
    re.compile(r"####[ \t]*(.+(?=\s*\Z)|-?[\d,.]*\d(?=[ \t]*\n))"),
    re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}"),
    re.compile(r"\banswer(?: is\b|:)[\s:]*(?=(.{1,300}))", re.IGNORECASE),
)
_LETTER = re.compile(r"\W*(?:(?:option|choice)\W+)?(\w)(?:\W*$|[).:]+\s|\s+[-(]|,?\s+because\b)", re.IGNORECASE)


def correct(question: Question, reply: str) -> bool:
    expected = _plain(question.answer)
    reply = _plain(reply.rpartition("</think>")[2].partition("<think>")[0])
    stated = [found[-1] for mark in _MARKS if (found := mark.findall(reply))]
    if number := _NUMBER.fullmatch(expected.rstrip(".% ")):
        return _final_number(stated, reply) == _value(number)
    lines = reply.splitlines()
    return any(_says(expected, text) for text in stated[:1] or lines[:1] + lines[-1:])


def _plain(text: str) -> str:
    """Without currency signs, Markdown's emphasis and LaTeX's dress."""
    text = re.sub(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", text.replace("{,}", ",").replace("\u2212", "-"))
    text = re.sub(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}", r"\1", text)
    return re.sub(r"\\?[$€£¥₹]|\\[,!()\[\]]|\\(?=%)|\*\*|`", "", text).strip()


def _final_number(stated: list[str], reply: str) -> Fraction | None:
    for text in stated:
        sentence = re.split(r"\.\s|\s\(|\b(?:because|since)\b", text)[0]
        if number := _NUMBER.search(sentence.rpartition("=")[2]):
            return _value(number)
    numbers = list(_NUMBER.finditer(reply))
    return _value(numbers[-1]) if numbers else None


def _value(number: re.Match[str]) -> Fraction:
    value = Fraction(number["digits"].replace(",", "")) / int(number["below"] or 1)
    return -value if number["minus"] else value


def _says(expected: str, text: str) -> bool:
    """A mention is not enough: the answer is all of the text, its first clause, or what its sentence ends in."""
    if len(letter := expected.strip("().")) == 1:
        return bool((found := _LETTER.match(text)) and found[1].casefold() == letter.casefold())
    clause = re.split(r"[.,;:!]\s|\s\(|\bbecause\b", text)[0]
    ending = re.split(r"\b(?:is|are|was|were)\b", text)[-1]
    return _words(expected) in map(_words, (text, clause, ending))


def _words(text: str) -> list[str]:
    words = re.findall(r"\w+|[+*/^=<>#]|(?<![^\W\d]{2})-", text.casefold())
    return words[1:] if words[1:] and words[0] in ("a", "an", "the") else words


# Commands

REMEDY = "make goal.accuracy.command end with a line such as `accuracy: 0.71`, where higher is better"
_NAMES = ("score", "accuracy", "acc", "exact_match")
_LABELLED = re.compile(rf"(?<![a-z])(?:{'|'.join(_NAMES)})['\"]?\s*[:=]\s*(\S+(?: ?[%/] ?\d*)?.*)", re.IGNORECASE)
_FIGURE = re.compile(r"(\d+(?:\.\d+)?(?:e-\d+)?|\.\d+)(?: ?(%)| ?/ ?([1-9]\d*))?")
_AFTER_FIGURE = re.compile(r"\.?$|[,;.]\s|\}|\s+(?:[(\[|±]|\+/?-|(?:on|over)\b|\w+ ?[:=])")
_PROGRESS = re.compile(r"\d%\s*\||\d ?(?:it/s|s/it)|[█━]|\[[=#]+>?[ .-]*\]")
_DURATION = re.compile(r"(?<![a-z])(?:time|took|elapsed|duration|latency|seconds)(?![a-z])[^\d]*$", re.IGNORECASE)
_LOWER_IS_BETTER = re.compile(r"↓|perplexity|bits_per_byte")  # older tables have no arrows
_ESCAPE = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")


def score(output: str) -> float:
    """From a command's merged output. A percentage or a fraction becomes a share; any other number stays as it is."""
    lines = [line.rstrip() for line in _ESCAPE.sub("", output).splitlines()]
    lines = [line for line in lines if line and not _PROGRESS.search(line)]
    found = next(_in_table(lines), None) or next(_named(lines), None) or _bare(lines)
    if not found:
        raise ValueError(f"the accuracy command printed no score; {REMEDY}")
    figure = _FIGURE.match(found)
    if not figure or not _AFTER_FIGURE.match(found, figure.end()) or not math.isfinite(float(figure[1])):
        raise ValueError(f"the accuracy command printed {found[:40]!r} as its score; {REMEDY}")
    return float(figure[1]) / (100 if figure[2] else float(figure[3] or 1))


def _in_table(lines: list[str]) -> Iterator[str]:
    """The values in lm-eval's table. A group's heading is a row without one."""
    header: list[str] = []
    for line in lines:
        cells = [cell.strip() for cell in line.split("|")]
        if "Metric" in cells and "Value" in cells and ("Tasks" in cells or "Task" in cells or "Groups" in cells):
            header = cells
        elif len(cells) == len(header) and (value := cells[header.index("Value")]).strip("-:"):
            if _LOWER_IS_BETTER.search(line):
                raise ValueError(f"lower is better for the first metric in the table; use another task, or {REMEDY}")
            yield value


def _named(lines: list[str]) -> Iterator[str]:
    """What follows a score's name, in JSON or in words, from the last line up."""
    for at in reversed(range(len(lines))):
        if lines[at].startswith("{") and (fields := _object(lines, at)):
            yield from (str(fields[name]) for name in _NAMES if name in fields)
        elif (found := _LABELLED.search(lines[at])) and not _is_aside(lines[at][: found.start()]):
            yield found[1]


def _object(lines: list[str], at: int) -> dict[str, object]:
    text = lines[at] if lines[at].endswith("}") else "\n".join(lines[at:])
    try:
        return {key.lower(): value for key, value in json.JSONDecoder().raw_decode(text)[0].items()}
    except (ValueError, RecursionError):
        return {}


def _is_aside(before: str) -> bool:
    """Whether the name is a key inside a larger JSON object, or that of a duration or of a threshold."""
    return bool(re.search(r'^\s+"\w*$|\b(?:min|max|target|expected)\W?_?$', before.lower()) or _DURATION.search(before))


def _bare(lines: list[str]) -> str | None:
    """A last line that is only a number, unless the line above makes it a duration or a step of a count."""
    above, last = ["", "", *(line.strip() for line in lines[-2:])][-2:]
    doubtful = "/" in last or _FIGURE.fullmatch(above) or (above.endswith(":") and _DURATION.search(above))
    return last if _FIGURE.fullmatch(last) and not doubtful else None
