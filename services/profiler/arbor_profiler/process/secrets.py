"""`${NAME}` in a command: resolved on this host, and put back in whatever leaves it."""

import re
from collections.abc import Mapping

from arbor_profiler.errors import Fault
from arbor_schemas.references import REFERENCE

SECRET_NAME = re.compile(r"(TOKEN|KEY|SECRET|PASSWORD)$", re.IGNORECASE)
_SHORTEST = 4  # hiding a value such as `1` would only garble the log


class Secrets:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment
        self._names: dict[str, str] = {}  # by value
        for name, value in environment.items():
            if SECRET_NAME.search(name) and len(value) >= 2 * _SHORTEST:  # the server inherits these too
                self.hide(name, value)

    def resolve(self, text: str) -> str:
        return REFERENCE.sub(lambda match: self._value(match[1]), text)

    def _value(self, name: str) -> str:
        if name not in self.environment:
            raise Fault("host", f"the command needs ${{{name}}}: set {name} in the profiler's environment")
        self.hide(name, self.environment[name])
        return self.environment[name]

    def hide(self, name: str, value: str) -> None:
        parts = (value, *re.split(r"[,\n]", value))  # it may be a list of keys
        self._names.update({part: name for part in parts if len(part) >= _SHORTEST})

    def redact(self, text: str) -> str:
        if not self._names:
            return text
        values = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        return re.sub(values, lambda match: f"${{{self._names[match[0]]}}}", text)
