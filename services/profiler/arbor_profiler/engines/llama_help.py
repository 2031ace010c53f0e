"""Reads the flags and defaults of a llama.cpp build from its `--help`."""

import re

from arbor_schemas.settings import Settings, Value
from arbor_schemas.survey import Flag

_ENTRY = re.compile(r"^((?:--?\w[\w.-]*, +)*--?\w[\w.-]*)(?: (\S+(?: \S+)*))?(.*(?:\n .*)*)", re.MULTILINE)
_DEFAULT = re.compile(r"default: '?(-?\w[\w.+-]*)'?(?:[,)]|$)")
_SWITCH = {"true": True, "enabled": True, "false": False, "disabled": False}


def parse(text: str) -> tuple[tuple[Flag, ...], Settings]:
    flags, defaults = [], {}
    for names, placeholder, lines in _ENTRY.findall(text):
        description = " ".join(lines.split())
        if "has been removed" not in description:
            flags.append(flag := _flag(re.split(r", +", names), placeholder, description))
            if (default := _default(flag, description)) is not None:
                defaults[flag.names[0]] = default
    return tuple(flags), defaults


def _flag(names: list[str], placeholder: str, description: str) -> Flag:
    # Negations come last, as in `-kvo, --kv-offload, -nkvo, --no-kv-offload`. A lone `--no-host` negates nothing.
    positive = [i for i, name in enumerate(names) if name.startswith("--") and not name.startswith("--no-")]
    split = positive[-1] + 1 if positive and names[-1].startswith("--no-") else len(names)
    variable = re.search(r"\(env: (\w+)\)", description)
    return Flag(
        names=tuple(sorted(names[:split], key=lambda name: not name.startswith("--"))),
        negations=tuple(sorted(names[split:], key=lambda name: not name.startswith("--"))),
        takes_value=bool(placeholder),
        choices=_choices(placeholder, description),
        variable=variable[1] if variable else "",
    )


def _choices(placeholder: str, description: str) -> tuple[str, ...]:
    listed = re.fullmatch(r"[\[{<]?([a-z0-9_-]+(?:[|,][a-z0-9_-]+)+)[\]}>]?", placeholder)
    listed = listed or re.search(r"allowed values: (\w+(?:, \w+)+)", description)
    return tuple(re.split(r"[|,] ?", listed[1])) if listed else ()


def _default(flag: Flag, description: str) -> Value | None:
    """Only a plain one: `same as --threads` says nothing that a setting could hold."""
    if not (match := _DEFAULT.search(description)):
        return None
    if not flag.takes_value:
        return None if flag.names[0].startswith("--no-") else _SWITCH.get(match[1])
    return match[1] if match[1] in flag.choices or match[1] not in ("unused", "none", "disabled") else None
