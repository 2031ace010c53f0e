"""Secrets never enter the log: on reading, each becomes a `${NAME}` that the host resolves."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from arbor_cli.campaign_file.problems import FieldPath
from arbor_schemas.secrets import (
    MIN_SECRET_LENGTH,
    NAME_AND_VALUE,
    REFERENCE,
    SECRET_PATTERNS,
    is_secret,
    looks_random,
    variable_name,
)
from arbor_schemas.spec import Spec

_FLAG = re.compile(r"--.*|-[A-Za-z]{1,6}|\{args\}|\{env\}", re.DOTALL)
_ASSIGNMENT = re.compile(r"([\w.-]+)=(.*)", re.DOTALL)


def required_secrets(spec: Spec) -> set[str]:
    """The names of the `${NAME}` references that the host must resolve."""
    return {name for _, _, text in process_texts(spec) for name in REFERENCE.findall(text)}


def process_texts(spec: Spec) -> Iterator[tuple[FieldPath, str, str]]:
    """Every text that reaches a process: its place in the file, the flag or variable it is given to, and the text."""
    commands: dict[FieldPath, Sequence[str] | None] = {
        ("serve", "command"): spec.serve.command,
        ("serve", "stop"): spec.serve.stop,
        ("serve", "profile"): spec.serve.profile,
        ("serve", "microbench"): spec.serve.microbench,
        **{("serve", "build", index): words for index, words in enumerate(spec.serve.build)},
        ("goal", "accuracy", "command"): spec.goal.accuracy.command,
    }
    for name, text in spec.serve.env.items():
        yield ("serve", "env", name), name, text
    for place, words in commands.items():
        for index, (flag, word) in enumerate(_with_flags(words or ())):
            yield (*place, index), flag, word
    for index, knob in enumerate(spec.knobs):
        name = knob.flag or knob.env or ""
        if isinstance(knob.default, str):
            yield ("knobs", index, "default"), name, knob.default
        for position, value in enumerate(knob.values):
            if isinstance(value, str):
                yield ("knobs", index, "values", position), name, value


def extract_secrets(spec: Spec, known: Mapping[str, str]) -> tuple[Spec, dict[str, str]]:
    """The spec with a `${NAME}` in place of each secret, and the values by name, with those of the `known` ones."""
    referenced = required_secrets(spec)
    extractor = _SecretExtractor(reserved_names=referenced)
    extractor.values |= {name: value for name, value in known.items() if name in referenced}
    spec = rewrite_texts(spec, lambda _, name, text: extractor.hide(name, text))
    spec = rewrite_texts(spec, lambda place, _, text: extractor.hide_repeats(text, place[:2] == ("serve", "command")))
    return spec, extractor.values


def redact(message: str) -> str:
    """For a message that quotes a key or a path of the file, where a token may have been pasted by mistake."""
    return _SecretExtractor(reserved_names=()).hide_known_patterns(message)


def _with_flags(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Pairs each word with the flag that it is a value of, or with "". Only a flag for API keys takes several."""
    flag = ""
    for word in words:
        if _FLAG.fullmatch(word):
            yield "", word
            flag = "" if "=" in word else word
        else:
            yield flag, word
            if variable_name(flag) not in ("API_KEY", "API_KEYS"):
                flag = ""


def rewrite_texts(spec: Spec, rewrite: Callable[[FieldPath, str, str], str]) -> Spec:
    """`rewrite` is given each item of `process_texts`."""
    data = spec.model_dump(mode="json", exclude_unset=True)  # defaults are chosen later, by the device
    for place, name, text in process_texts(spec):
        parent: Any = data
        for part in place[:-1]:
            parent = parent[part]
        parent[place[-1]] = rewrite(place, name, text)
    return Spec.model_validate(data)


class _SecretExtractor:
    """Replaces secrets by references, and collects their values."""

    def __init__(self, reserved_names: Iterable[str]) -> None:
        self.values: dict[str, str] = {}
        self._reserved_names = set(reserved_names)

    def hide(self, name: str, text: str) -> str:
        if is_secret(name, text):
            return self._reference(name, text)
        assignment = _ASSIGNMENT.fullmatch(text)
        if assignment:
            variable, value = assignment.groups()
            if is_secret(variable, value):
                return f"{variable}={self._reference(variable, value)}"
        return self._hide_named_values(self.hide_known_patterns(text))

    def hide_known_patterns(self, text: str) -> str:
        for name, pattern in SECRET_PATTERNS:
            text = self._replace_matches(text, [(name, match) for match in pattern.finditer(text)])
        return text

    def hide_repeats(self, text: str, is_servers_word: bool) -> str:
        """Hides other mentions of the secrets found so far.

        A key that is not random may also be the model's name, or a folder's. Those stay, or they could not be read.
        """
        longest_first = sorted(self.values.items(), key=lambda item: -len(item[1]))
        for name, value in longest_first:
            is_random = looks_random(value)
            if len(value) < MIN_SECRET_LENGTH or (is_servers_word and not is_random):
                continue
            joins = r"[\w.-]" if is_random else r"[\w./-]"
            text = re.sub(rf"(?<!{joins})(?<!\$\{{){re.escape(value)}(?!{joins})", f"${{{name}}}", text)
        return text

    def _hide_named_values(self, text: str) -> str:
        matches = [match for match in NAME_AND_VALUE.finditer(text) if is_secret(match["name"], match["value"])]
        return self._replace_matches(text, [(match["name"], match) for match in matches])

    def _replace_matches(self, text: str, matches: Iterable[tuple[str, re.Match[str]]]) -> str:
        result = ""
        position = 0
        for name, match in matches:
            start, end = match.span("value")
            if start >= position:  # matches may overlap
                result += text[position:start] + self._reference(name, match["value"])
                position = end
        return result + text[position:]

    def _reference(self, name: str, value: str) -> str:
        if REFERENCE.search(value):
            return value
        variable = variable_name(name)
        numbers = count(2)
        while variable in self._reserved_names or self.values.get(variable, value) != value:
            variable = f"{variable_name(name)}_{next(numbers)}"
        self.values[variable] = value
        return f"${{{variable}}}"
