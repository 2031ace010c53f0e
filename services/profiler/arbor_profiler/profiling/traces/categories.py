"""What kind of work a kernel does, by its name."""

import re
from functools import cache
from importlib.resources import files

from pydantic import TypeAdapter
from ruamel.yaml import YAML

from arbor_schemas.profiles import Category

_ARGUMENTS = re.compile(r"<[^<>]*>|(?<=\w)\([^()]*\)")
_MAX_NAME_LENGTH = 4000


def category(name: str) -> Category:
    """The function's own name decides. Its arguments count only where it is generic, as `cutlass::Kernel<Gemm>` is."""
    name = name[:_MAX_NAME_LENGTH].lower()
    for text in (_without_arguments(name), name):
        for kind, pattern in _rules():
            if pattern.search(text):
                return kind
    return "other"


def _without_arguments(name: str) -> str:
    """Removes template and function arguments, the innermost first."""
    removed = 1
    while removed:
        name, removed = _ARGUMENTS.subn("", name)
    return name


@cache
def _rules() -> list[tuple[Category, re.Pattern[str]]]:
    data = YAML(typ="safe").load((files(__package__) / "categories.yaml").read_text())
    rules = TypeAdapter(list[dict[Category, list[str]]]).validate_python(data)
    return [(kind, re.compile("|".join(patterns))) for rule in rules for kind, patterns in rule.items()]
