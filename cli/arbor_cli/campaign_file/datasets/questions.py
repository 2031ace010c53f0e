"""Rows as questions, each with its final answer alone."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal

from arbor_cli.campaign_file.datasets.rows import ANSWER, QUESTION, BadFile, Row, first, request, text
from arbor_schemas.datasets import Question, Questions

MAX_ANSWER = 100  # characters; no reply would match a longer one
EXAMPLE = '{"question": "What is 6 times 7?", "answer": "42"}'

_FOREIGN_NUMBER = re.compile(r"\W*(?:[\d.]+,(?:\d\d?|\d{4,})|0,\d+|\d{1,3}(?:[\s'\u2019]\d{3})+(?:[.,]\d+)?)\W*")
_ACCOUNTING = re.compile(r"\([\d.]*\d\)|[\d.,]*\d-")
_EXPONENT = re.compile(r"-?\d+(?:\.\d+)?[eE][+-]?\d\d?")
_THOUSANDS_OR_DECIMALS = re.compile(r"\W*[1-9]\d{0,2}[.,]\d{3}\W*")


def collect(rows: Iterable[Row]) -> Questions:
    if not (found := tuple(map(_question, rows))):
        raise BadFile(f"holds no questions; add some, such as {EXAMPLE} on each line")
    return Questions(rows=found)


def _question(row: Row) -> Question:
    try:
        if not isinstance(row.value, dict):
            raise ValueError(f"expected a question with its answer, as in {EXAMPLE}, or under a CSV header")
        if row.value.get("choices") or row.value.get("options"):
            raise ValueError("lists its choices apart; write them into the question, and give a letter as the answer")
        return Question(question=request(row.value, QUESTION), answer=_answer(row))
    except ValueError as error:
        raise BadFile(str(error), row.where) from None


def _answer(row: Row) -> str:
    if not (key := first(row.value, ANSWER)):
        raise ValueError(f"has no answer; put it under one of {', '.join(ANSWER)}")
    _, worked, final = _written(row.value[key], key).rpartition("####")
    if not re.search(r"\w", final := final.strip()):
        raise ValueError(f"`{key}` has no final answer; fill it in, or remove the row")
    if len(final) > MAX_ANSWER or "\n" in final:
        raise ValueError(f"`{key}` is not a short answer; end it with #### and the final answer alone")
    return _unambiguous(final, row.decimal_comma and not worked)


def _unambiguous(answer: str, decimal_comma: bool) -> str:
    doubts = [_FOREIGN_NUMBER, _ACCOUNTING, *([_THOUSANDS_OR_DECIMALS] if decimal_comma else [])]
    if any(doubt.fullmatch(answer) for doubt in doubts):
        raise ValueError(f"the answer {answer} can be read in two ways; write #### 1234.5, or -3, or a list as 1, 2")
    return format(Decimal(answer), "f") if _EXPONENT.fullmatch(answer) else answer


def _written(value: object, key: str) -> str:
    if isinstance(value, float) and math.isfinite(value):
        return format(Decimal(str(value)), "f")
    return str(value) if isinstance(value, int) else text(value, f"`{key}`")
