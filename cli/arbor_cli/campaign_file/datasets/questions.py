"""Rows as questions, each with only its final answer."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal

from arbor_cli.campaign_file.datasets.rows import (
    ANSWER_FIELDS,
    QUESTION_FIELDS,
    BadDataset,
    Row,
    first_present,
    request_text,
    require_text,
)
from arbor_schemas.datasets import Question, Questions

_MAX_ANSWER_LENGTH = 100  # characters; no reply would match a longer one
_EXAMPLE = '{"question": "What is 6 times 7?", "answer": "42"}'

# As in 1,5 or 1 234.
_LOCALIZED_NUMBER = re.compile(r"\W*(?:[\d.]+,(?:\d\d?|\d{4,})|0,\d+|\d{1,3}(?:[\s'\u2019]\d{3})+(?:[.,]\d+)?)\W*")
_ACCOUNTING_NEGATIVE = re.compile(r"\([\d.]*\d\)|[\d.,]*\d-")  # (3) or 3-
_THOUSANDS_OR_DECIMALS = re.compile(r"\W*[1-9]\d{0,2}[.,]\d{3}\W*")  # 1,234 or 1.234
_SCIENTIFIC_NOTATION = re.compile(r"-?\d+(?:\.\d+)?[eE][+-]?\d\d?")


def from_rows(rows: Iterable[Row]) -> Questions:
    questions = tuple(_to_question(row) for row in rows)
    if not questions:
        raise BadDataset(f"has no questions; add some, such as {_EXAMPLE} on each line")
    return Questions(rows=questions)


def _to_question(row: Row) -> Question:
    try:
        if not isinstance(row.value, dict):
            raise ValueError(f"expected a question with its answer, as in {_EXAMPLE}, or under a CSV header")
        if row.value.get("choices") or row.value.get("options"):
            raise ValueError("has its choices in a separate field; write them into the question, and answer by letter")
        return Question(question=request_text(row.value, QUESTION_FIELDS), answer=_final_answer(row))
    except ValueError as error:
        raise BadDataset(str(error), row.location) from None


def _final_answer(row: Row) -> str:
    """What follows `####`, as in GSM8K, or else the whole field."""
    name = first_present(row.value, ANSWER_FIELDS)
    if name is None:
        raise ValueError(f"has no answer; put it under one of {', '.join(ANSWER_FIELDS)}")
    _, marker, answer = _as_text(row.value[name], name).rpartition("####")
    answer = answer.strip()
    if not re.search(r"\w", answer):
        raise ValueError(f"`{name}` has no final answer; fill it in, or remove the row")
    if len(answer) > _MAX_ANSWER_LENGTH or "\n" in answer:
        raise ValueError(f"`{name}` is not a short answer; end it with #### and only the final answer")
    # A cell with the marker is text, whose number a spreadsheet has not reformatted.
    if _is_ambiguous_number(answer, decimal_comma=row.decimal_comma and not marker):
        raise ValueError(f"the answer {answer} can be read in two ways; write #### 1234.5, or -3, or a list as 1, 2")
    return format(Decimal(answer), "f") if _SCIENTIFIC_NOTATION.fullmatch(answer) else answer


def _is_ambiguous_number(answer: str, decimal_comma: bool) -> bool:
    patterns = [_LOCALIZED_NUMBER, _ACCOUNTING_NEGATIVE]
    if decimal_comma:
        patterns.append(_THOUSANDS_OR_DECIMALS)
    return any(pattern.fullmatch(answer) for pattern in patterns)


def _as_text(value: object, name: str) -> str:
    if isinstance(value, float) and math.isfinite(value):
        return format(Decimal(str(value)), "f")
    if isinstance(value, int):
        return str(value)
    return require_text(value, f"`{name}`")
