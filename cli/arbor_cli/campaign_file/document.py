"""YAML or JSON as plain data, with the line of each field.

Scalars stay text, so `0.90` and `010` reach a server as they were written, and each field reads its own units.
"""

import json
import warnings
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from arbor_cli.campaign_file.problems import Place, Problem

MAX_BYTES = 1_000_000
MAX_DEPTH = 16
NODE_BYTES = 16  # what a node counts for beside its text, so that aliases of empty ones add up too
TOO_DEEP = "is nested too deeply; a campaign has four levels at most"
SYNTAX_HINTS = {
    "'\\t'": "a tab is not allowed here; use spaces",
    "undefined alias": "a value starts with *, which makes it an alias; put it in quotes",
    "another document": "a second document starts here; keep one campaign in a file",
    "escape": "a backslash in double quotes starts an escape; use single quotes",
}


class Switch(str):
    """An unquoted true or false."""


class Document:
    def __init__(self, path: Path) -> None:
        self.lines: dict[Place, int] = {}
        self._size = 0
        root = _compose(_read(path))
        self.data = None if root is None else self._value(root, ())

    def line(self, place: Place) -> int | None:
        """Of the field or, where it was left out, of the nearest section around it."""
        return self.lines.get(place) or (self.line(place[:-1]) if place else None)

    def _value(self, node: Node, place: Place) -> Any:
        self._size += NODE_BYTES + (len(node.value) if isinstance(node, ScalarNode) else 0)
        if self._size > 2 * MAX_BYTES:
            raise Problem((), "is too large once its aliases are expanded; shorten it, or write the values out")
        if len(place) > MAX_DEPTH:
            raise Problem((), TOO_DEEP, _line(node))
        if isinstance(node, ScalarNode):
            return _scalar(node, place)
        if isinstance(node, MappingNode):
            return self._mapping(node, place)
        self.lines.update({(*place, index): _line(item) for index, item in enumerate(node.value)})
        return [self._value(item, (*place, index)) for index, item in enumerate(node.value)]

    def _mapping(self, node: MappingNode, place: Place) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise Problem(place, "a key must be a word; put a value that starts with { in quotes", _line(key))
            field = (*place, key.value)
            if key.value in fields:
                raise Problem(field, f"is also given on line {self.lines[field]}; keep one", _line(key))
            self.lines[field] = _line(key)
            fields[key.value] = self._value(value, field)
        return {**fields.pop("<<"), **fields} if isinstance(fields.get("<<"), dict) else fields


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Problem((), f"cannot be read ({error.strerror}); give the path of a campaign file") from None
    if len(content) > MAX_BYTES:
        raise Problem((), "is over 1 MB, too large for a campaign file; prompts go in workload.dataset")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Problem((), "is not UTF-8 text; save it as UTF-8", content.count(b"\n", 0, error.start) + 1) from None


def _compose(text: str) -> Node | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # they quote the file, secrets included
            root: Node | None = YAML(typ="safe", pure=True).compose(_without_json_tabs(text))
    except RecursionError:
        raise Problem((), TOO_DEEP) from None
    except MarkedYAMLError as error:
        raise _syntax(error) from None
    except (YAMLError, ValueError, AssertionError):  # ruamel asserts that it knows a %YAML directive's version
        raise Problem((), "is not YAML 1.2 text; remove any control characters, and save it as UTF-8") from None
    return root


def _without_json_tabs(text: str) -> str:
    """ruamel refuses some of the tabs that JSON allows. None can be inside a JSON string."""
    try:
        json.loads(text)
    except ValueError:
        return text
    return text.replace("\t", " ")


def _syntax(error: MarkedYAMLError) -> Problem:
    found = error.problem or ""
    hint = next((hint for sign, hint in SYNTAX_HINTS.items() if sign in found), None)
    general = f"{found}; check the indentation and the quotes, and put a value with ': ' or braces in quotes"
    return Problem((), f"not valid YAML: {hint or general}", error.problem_mark and error.problem_mark.line + 1)


def _scalar(node: ScalarNode, place: Place) -> str | None:
    kind = str(node.tag).removeprefix("tag:yaml.org,2002:")
    if kind.startswith(("!", "python/")):
        raise Problem(place, "starts with !, which makes it a YAML tag; put it in quotes", _line(node))
    if "\0" in node.value:
        raise Problem(place, "holds a NUL character; remove it", _line(node))
    if kind == "bool" and node.value.lower() in ("true", "false"):
        return Switch(node.value)
    # JSON escapes an emoji as two surrogates, which ruamel leaves apart.
    return None if kind == "null" else str(node.value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1
