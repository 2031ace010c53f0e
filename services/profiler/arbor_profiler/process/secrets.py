"""Resolves `${NAME}` in a command, and puts `${NAME}` back in any text that leaves this host."""

import re
from collections.abc import Mapping

from arbor_profiler.errors import Fault
from arbor_schemas.secrets import MIN_SECRET_LENGTH, REFERENCE, is_plain_setting, is_secret, looks_random

_MIN_REDACTED_LENGTH = 4  # hiding a value such as `1` would only garble the log
_SEVERAL_OPTIONS = re.compile(r"--?[A-Za-z][\w.=-]*\s+\S")
_LABEL_BEFORE = re.compile(r"""([\w.-]+)["']?(?:\s*[=:]\s*|\s+)[\["']*(?:[^\s,]+,\s*["']?)*$""")
_LABEL_REACH = 100  # characters


class Secrets:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment
        self._names_by_value: dict[str, str] = {}
        for name, value in environment.items():
            if len(value) >= MIN_SECRET_LENGTH and is_secret(name, value):
                self.hide(name, value)

    def resolve(self, text: str) -> str:
        resolved = REFERENCE.sub(lambda match: self._value(match[1]), text)
        whole = REFERENCE.fullmatch(text)
        if whole and not is_secret(whole[1]) and _SEVERAL_OPTIONS.match(resolved):
            raise Fault("host", f"{text} holds several options, but is passed as one word: write them in the command")
        return resolved

    def resolve_settings(self, text: str) -> str:
        """Fills in only what may be published, such as the 2 of `--tensor-parallel-size ${TP}`."""

        def replacement(reference: re.Match[str]) -> str:
            value = self.environment.get(reference[1], "")
            return value if is_plain_setting(value) and not is_secret(reference[1], value) else reference[0]

        return REFERENCE.sub(replacement, text)

    def _value(self, name: str) -> str:
        if name not in self.environment:
            raise Fault("host", f"the command needs ${{{name}}}: set {name} in the profiler's environment")
        self.hide(name, self.environment[name])
        return self.environment[name]

    def hide(self, name: str, value: str) -> None:
        parts = (value, *re.split(r"[,\n]", value))  # the value may be a list of keys
        self._names_by_value.update({part: name for part in parts if len(part) >= _MIN_REDACTED_LENGTH})

    def redact(self, text: str, keep_words: bool = False) -> str:
        """A key such as `heron-small` or `token` may also be part of a path, or a word: those are left as they are.

        With `keep_words`, for text that must be parsed such as an engine's help, only random keys are hidden.
        """
        values = [value for value in self._names_by_value if looks_random(value) or not keep_words]
        if not values:
            return text
        patterns = map(_pattern, sorted(values, key=len, reverse=True))
        return re.sub("|".join(patterns), self._replacement, text)

    def _replacement(self, match: re.Match[str]) -> str:
        if len(match[0]) < MIN_SECRET_LENGTH and not _is_labelled_as_secret(match):
            return match[0]
        return "${" + self._names_by_value[match[0]] + "}"


def _pattern(value: str) -> str:
    literal = re.escape(value)
    if looks_random(value):
        return literal
    # The literal comes first, for speed. A colour code or an escaped line break is no part of the word that follows it.
    starts_word = rf"(?:(?<![\w/-]{literal})|(?<=\dm{literal})|(?<=\\[nt]{literal}))"
    return rf"{literal}{starts_word}(?![\w/-]|\.\w)"


def _is_labelled_as_secret(match: re.Match[str]) -> bool:
    """As in `api_key=['word']`, `--api-key word` or `Bearer word`."""
    before = match.string[max(0, match.start() - _LABEL_REACH) : match.start()]
    label = _LABEL_BEFORE.search(before.rpartition("\n")[2])
    return label is not None and (label[1].lower() == "bearer" or is_secret(label[1]))
