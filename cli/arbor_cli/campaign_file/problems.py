"""A mistake in a campaign file, and the field that it is in."""

from collections.abc import Iterable
from difflib import get_close_matches

FieldPath = tuple[str | int, ...]  # the keys and list indexes that lead to a field, such as ("knobs", 0, "values")

_MAX_KEY_LENGTH = 60


class Problem(Exception):
    """`message` says what is wrong and what to do. A `path` may also be written as `serve.command`."""

    def __init__(self, path: FieldPath | str, message: str, line: int | None = None) -> None:
        self.path: FieldPath = tuple(path.split(".")) if isinstance(path, str) else path
        self.message = message
        self.line = line
        super().__init__(f"{format_path(self.path)}: {message}" if self.path else message)


def format_path(path: FieldPath) -> str:
    """As in `knobs[0].values`."""
    parts = [f"[{part}]" if isinstance(part, int) else f".{_shorten_key(part)}" for part in path]
    return "".join(parts).removeprefix(".")


def _shorten_key(key: str) -> str:
    """A key with a space or a value in it may be a misplaced command, secrets included: show only its start."""
    start = key.replace("=", " ").replace(":", " ").partition(" ")[0][:_MAX_KEY_LENGTH]
    return key if start == key else f"{start}..."


def closest_match(word: str, choices: Iterable[str]) -> str | None:
    normalized = word[:_MAX_KEY_LENGTH].lower().replace("-", "_")
    matches = get_close_matches(normalized, list(choices), n=1, cutoff=0.7)
    return matches[0] if matches else None


def suggest_choices(word: str, choices: Iterable[str]) -> str:
    """The advice to give when `word` is not among `choices`."""
    names = list(choices)
    listed = ", ".join(names)
    if guess := closest_match(word, names):
        return f"did you mean {guess}? Use one of {listed}"
    return f"use one of {listed}"
