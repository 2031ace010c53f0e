"""YAML or JSON as plain data, with the line of each field.

Scalars stay text, so `0.90` and `010` reach a server as they were written, and each field parses its own units.
"""

import json
import warnings
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from arbor_cli.campaign_file.composer import BoundedComposer
from arbor_cli.campaign_file.problems import FieldPath, Problem
from arbor_cli.campaign_file.surrogate_pairs import repair_surrogates

_MAX_FILE_BYTES = 1_000_000
_MAX_EXPANDED_SIZE = 2_000_000  # with every alias written out
_NODE_SIZE = 16  # counted for each node beside its text, so that aliases of empty nodes add up too
_MAX_DEPTH = 16
_TOO_DEEP = "is nested too deeply; a campaign has four levels at most"
_SYNTAX_HINTS = {  # by a phrase in ruamel's message
    "'\\t'": "a tab is not allowed here; use spaces",
    "undefined alias": "a value starts with *, which makes it an alias; put it in quotes",
    "another document": "a second document starts here; keep one campaign in a file",
    "'`'": "a line starts with a backtick; remove the ``` lines of Markdown",
    "escape": "a backslash in double quotes starts an escape; use single quotes",
}


class BooleanText(str):
    """An unquoted true or false."""


class Document:
    def __init__(self, file: Path) -> None:
        self._lines: dict[FieldPath, int] = {}
        self._expanded_size = 0
        root = _parse(_read_text(file))
        self.data = None if root is None else self._convert(root, ())

    def line_of(self, path: FieldPath) -> int | None:
        """The line of a field or, if the field was left out, of the nearest section around it."""
        while path and path not in self._lines:
            path = path[:-1]
        return self._lines.get(path)

    def _convert(self, node: Node, path: FieldPath) -> Any:
        self._expanded_size += _NODE_SIZE + (len(node.value) if isinstance(node, ScalarNode) else 0)
        if self._expanded_size > _MAX_EXPANDED_SIZE:
            raise Problem((), "is too large once its aliases are expanded; shorten it, or write the values out")
        if len(path) > _MAX_DEPTH:
            raise Problem((), _TOO_DEEP, _line(node))
        if isinstance(node, ScalarNode):
            return _convert_scalar(node, path)
        if isinstance(node, MappingNode):
            return self._convert_mapping(node, path)
        return self._convert_sequence(node, path)

    def _convert_sequence(self, node: Node, path: FieldPath) -> list[Any]:
        items = []
        for index, item in enumerate(node.value):
            item_path = (*path, index)
            self._lines[item_path] = _line(item)
            items.append(self._convert(item, item_path))
        return items

    def _convert_mapping(self, node: MappingNode, path: FieldPath) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise Problem(path, "a key must be a word; put a value that starts with { in quotes", _line(key))
            field_path = (*path, key.value)
            if key.value in fields:
                raise Problem(field_path, f"is also given on line {self._lines[field_path]}; keep one", _line(key))
            self._lines[field_path] = _line(key)
            fields[key.value] = self._convert(value, field_path)
        if isinstance(fields.get("<<"), dict):  # YAML's merge key
            inherited = fields.pop("<<")
            return {**inherited, **fields}
        return fields


def _read_text(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            content = stream.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Problem((), f"cannot be read ({error.strerror}); give the path of a campaign file") from None
    if len(content) > _MAX_FILE_BYTES:
        raise Problem((), "is over 1 MB, too large for a campaign file; prompts go in workload.dataset")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Problem((), "is not UTF-8 text; save it as UTF-8", line) from None


def _parse(text: str) -> Node | None:
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = BoundedComposer
    try:
        with warnings.catch_warnings(action="ignore"):  # ruamel's warnings quote the file, secrets included
            root: Node | None = yaml.compose(_without_json_tabs(text))
    except RecursionError:
        raise Problem((), _TOO_DEEP) from None
    except MarkedYAMLError as error:
        raise _no_break_space_problem(text) or _syntax_problem(error) from None
    except (YAMLError, ValueError, AssertionError):  # ruamel asserts that it knows a %YAML directive's version
        raise Problem((), "is not YAML 1.2 text; remove any control characters, and save it as UTF-8") from None
    return root


def _without_json_tabs(text: str) -> str:
    """ruamel refuses some of the tabs that JSON allows. Replacing them is safe: a JSON string cannot contain one."""
    try:
        json.loads(text)
    except ValueError:
        return text
    return text.replace("\t", " ")


def _no_break_space_problem(text: str) -> Problem | None:
    """Text that was copied from a web page may have them, and they look like spaces."""
    before, found, _ = text.partition("\N{NO-BREAK SPACE}")
    message = "not valid YAML: this line has a no-break space; retype its spaces"
    return Problem((), message, before.count("\n") + 1) if found else None


def _syntax_problem(error: MarkedYAMLError) -> Problem:
    message = error.problem or ""
    line = error.problem_mark.line + 1 if error.problem_mark else None
    for phrase, hint in _SYNTAX_HINTS.items():
        if phrase in message:
            return Problem((), f"not valid YAML: {hint}", line)
    advice = "check the indentation and the quotes, and put a value with ': ' or braces in quotes"
    return Problem((), f"not valid YAML: {message}; {advice}", line)


def _convert_scalar(node: ScalarNode, path: FieldPath) -> str | None:
    tag = str(node.tag).removeprefix("tag:yaml.org,2002:")
    if tag.startswith(("!", "python/")):
        raise Problem(path, "starts with !, which makes it a YAML tag; put it in quotes", _line(node))
    if "\0" in node.value:
        raise Problem(path, "contains a NUL character; remove it", _line(node))
    if tag == "bool" and node.value.lower() in ("true", "false"):
        return BooleanText(node.value)
    if tag == "null":
        return None
    return repair_surrogates(node.value)  # ruamel does not join surrogate pairs


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1
