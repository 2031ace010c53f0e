"""pydantic's errors, reworded in the terms of a campaign file."""

import re

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from arbor_cli.campaign_file.problems import Problem, suggest_choices

_MESSAGES = {  # by pydantic's error type
    "missing": "expected two numbers, as in [64, 256]",
    "too_long": "expected two numbers, as in [64, 256]",
    "greater_than": "must be above {gt:g}",
    "greater_than_equal": "must be at least {ge:g}",
    "less_than_equal": "must be at most {le:,.0f}",
    "string_type": "expected one word or text; put it in quotes if it contains braces or brackets",
    "string_unicode": "is not UTF-8 text; rename it or retype it",
    "bool_parsing": "expected true or false",
    "bool_type": "expected true or false",
    "int_type": "expected a whole number",
    "float_type": "expected a single value",
    "float_parsing": "expected a plain number, such as 0.5",
    "finite_number": "expected a plain number, such as 0.5",
    "tuple_type": "expected a list, in [brackets]",
    "dict_type": "expected `name: value` pairs",
}


def first_problem(error: ValidationError) -> Problem:
    details = error.errors()[0]
    path = details["loc"]
    if path[-1] in ("[key]", "str"):  # pydantic appends the member of a union, or the half of a pair, that failed
        path = path[:-1]
    return Problem(path, _message(details))


def _message(details: ErrorDetails) -> str:
    kind = details["type"]
    context = details.get("ctx", {})
    if kind == "literal_error":
        choices = re.findall(r"'(\w+)'", context["expected"])
        return f"unknown value; {suggest_choices(str(details['input']), choices)}"
    if kind == "value_error":
        return str(context["error"])
    if kind in _MESSAGES:
        return _MESSAGES[kind].format(**context)
    return details["msg"]
