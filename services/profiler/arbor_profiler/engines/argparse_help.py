"""Reads flags and defaults from the help that Python's argparse prints."""

import re

from arbor_schemas.settings import Settings, Value
from arbor_schemas.survey import Flag

_ENTRY = re.compile(r"^  (-\S+(?: \S+)*)(.*(?:\n(?:   .*)?$)*)", re.MULTILINE)
_NAME = re.compile(r"(?:^|, )(--?[A-Za-z][\w-]*)")
_DEFAULT = re.compile(r"\(default: (-?\w[\w.-]*)\)$")
_REMOVED = re.compile(r"\W*(removed|deprecated)", re.IGNORECASE)
_OPPOSITE = {"enable": "disable", "disable": "enable"}


def parse(text: str) -> tuple[tuple[Flag, ...], Settings]:
    """Where a name is listed twice, as in the help of two servers in a row, the first counts."""
    flags: list[Flag] = []
    defaults, seen = Settings(), set[str]()
    for heading, lines in _ENTRY.findall(text):
        names, description = _NAME.findall(heading), " ".join(lines.split())
        if names and seen.isdisjoint(names) and not _REMOVED.match(description):
            seen.update(names)
            flags.append(flag := _flag(names, heading))
            if (default := _default(flag, description)) is not None:
                defaults[flag.names[0]] = default
    return tuple(flags), defaults


def _flag(names: list[str], heading: str) -> Flag:
    names = sorted(names, key=lambda name: not name.startswith("--"))
    if placeholder := _NAME.sub("", heading).strip():
        listed = re.match(r"\[?\{([^}]*)\}", placeholder)
        return Flag(names=tuple(names), choices=tuple(listed[1].split(",")) if listed else ())
    verb, _, rest = names[0][2:].partition("-")
    refusal = f"--no-{names[0][2:]}"
    negations = [name for name in names if name in (refusal, f"--{_OPPOSITE.get(verb)}-{rest}")]
    return Flag(
        names=tuple(name for name in names if name not in negations),
        negations=tuple(dict.fromkeys([*negations, refusal])) if negations else (),  # vLLM takes it without listing it
        takes_value=False,
    )


def _default(flag: Flag, description: str) -> Value | None:
    match = _DEFAULT.search(description)
    if not match or match[1] == "None":
        return None
    return match[1] if flag.takes_value else match[1] == "True" if flag.negations else None
