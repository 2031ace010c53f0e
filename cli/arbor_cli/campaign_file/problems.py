"""A fault in a campaign, and the field that it is in."""

from collections.abc import Iterable
from difflib import get_close_matches

Place = tuple[str | int, ...]  # keys and list positions, from the top of the file


class Problem(Exception):
    def __init__(self, place: Place | str, remedy: str, line: int | None = None) -> None:
        self.place: Place = tuple(place.split(".")) if isinstance(place, str) else place
        self.remedy = remedy
        self.line = line
        super().__init__(f"{dotted(self.place)}: {remedy}" if self.place else remedy)


def dotted(place: Place) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{_name(part)}" for part in place).removeprefix(".")


def _name(key: str) -> str:
    """A key with a space or a value in it may be a misplaced command, secrets included: show only its start."""
    start = key.replace("=", " ").replace(":", " ").partition(" ")[0][:60]
    return key if start == key else f"{start}..."


def nearest(word: str, choices: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(word[:60].lower().replace("-", "_"), list(choices), n=1, cutoff=0.7)), None)


def choose_from(word: str, choices: Iterable[str]) -> str:
    names = list(choices)
    guess = nearest(word, names)
    return (f"did you mean {guess}? Use" if guess else "use") + f" one of {', '.join(names)}"
