"""Resolves `${NAME}` in a command, and puts `${NAME}` back in any text that leaves this host."""

import re
from collections.abc import Mapping

from arbor_profiler.errors import Fault
from arbor_schemas.secrets import REFERENCE, is_inherited_secret

_MIN_REDACTED_LENGTH = 4  # hiding a value such as `1` would only garble the log


class Secrets:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment
        self._names_by_value: dict[str, str] = {}
        for name, value in environment.items():
            if is_inherited_secret(name, value):
                self.hide(name, value)

    def resolve(self, text: str) -> str:
        return REFERENCE.sub(lambda match: self._value(match[1]), text)

    def _value(self, name: str) -> str:
        if name not in self.environment:
            raise Fault("host", f"the command needs ${{{name}}}: set {name} in the profiler's environment")
        self.hide(name, self.environment[name])
        return self.environment[name]

    def hide(self, name: str, value: str) -> None:
        parts = (value, *re.split(r"[,\n]", value))  # the value may be a list of keys
        self._names_by_value.update({part: name for part in parts if len(part) >= _MIN_REDACTED_LENGTH})

    def redact(self, text: str) -> str:
        if not self._names_by_value:
            return text
        values = "|".join(map(re.escape, sorted(self._names_by_value, key=len, reverse=True)))
        return re.sub(values, lambda match: f"${{{self._names_by_value[match[0]]}}}", text)
