"""What kind of work a kernel does, by its name."""

import re
from functools import cache
from importlib.resources import files

from pydantic import TypeAdapter
from ruamel.yaml import YAML

from arbor_schemas.profiles import Category

_ARGUMENTS = re.compile(r"<[^<>]*>|(?<=\w)\([^()]*\)")
_LONGEST = 4000  # characters that are looked at


def category(name: str) -> Category:
    """The function's own name decides. Its arguments count only where it is generic, as `cutlass::Kernel<Gemm>` is."""
    name = name[:_LONGEST].lower()
    return next((kind for text in (_bare(name), name) for kind, rule in _rules() if rule.search(text)), "other")


def _bare(name: str) -> str:
    while (shorter := _ARGUMENTS.sub("", name)) != name:
        name = shorter
    return name


@cache
def _rules() -> list[tuple[Category, re.Pattern[str]]]:
    data = YAML(typ="safe").load((files(__package__) / "categories.yaml").read_text())
    rules = TypeAdapter(list[dict[Category, list[str]]]).validate_python(data)
    return [(kind, re.compile("|".join(patterns))) for rule in rules for kind, patterns in rule.items()]
