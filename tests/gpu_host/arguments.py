"""An engine's argparse parser, built from the table of its real flags."""

import argparse
import json
import re
from pathlib import Path

FACTS = Path(__file__).with_name("facts")
_SUFFIXES = {"k": 10**3, "m": 10**6, "g": 10**9, "K": 2**10, "M": 2**20, "G": 2**30}


def human_readable_int(text):
    if text == "auto":
        return -1
    if text[-1:] in _SUFFIXES:
        return int(float(text[:-1]) * _SUFFIXES[text[-1]])
    return int(text)


_TYPES = {"int": int, "float": float, "size": human_readable_int, "json": json.loads, "str": str}


class _Toggle(argparse.Action):
    """On by its first name, and off by `--no-NAME` or the opposite verb."""

    def __call__(self, parser, namespace, values, option_string=None):
        same_verb = option_string.split("-")[2:3] == self.option_strings[0].split("-")[2:3]
        setattr(namespace, self.dest, same_verb or not option_string.startswith(("--no-", "--enable-", "--disable-")))


class _Removed(argparse.Action):
    def __call__(self, parser, namespace, values, option_string=None):
        parser.error(f"{option_string} has been removed.")


def add_flags(parser, engine):
    for line in (FACTS / f"{engine}-flags.txt").read_text().splitlines():
        if line.startswith("["):
            title = line.strip("[]")
            group = parser if title == "options" else parser.add_argument_group(title)
        elif not line.startswith("#"):
            names, *fields = line.split("|")
            _add_flag(group, names.split(), *fields)


def _add_flag(group, names, kind, default="", nargs="", choices="", metavar=""):
    if kind == "removed":
        group.add_argument(*names, action=_Removed, nargs="?", help=argparse.SUPPRESS)
    elif kind == "ignored":
        group.add_argument(*names, help="Deprecated.")
    elif kind == "switch":
        group.add_argument(*names, action="store_true", help="A switch.")
    elif kind == "toggle":
        state = {"True": True, "False": False}.get(default)
        toggle = group.add_argument(*names, action=_Toggle, nargs=0, default=state, help="A switch.")
        if f"--no-{names[0][2:]}" not in names:  # vLLM takes this form without listing it
            group.add_argument(f"--no-{names[0][2:]}", action="store_false", dest=toggle.dest, help=argparse.SUPPRESS)
    else:
        convert = _TYPES[kind]
        group.add_argument(
            *names,
            type=convert,
            default=_default(convert, default),
            nargs=nargs or None,
            choices=[convert(choice) for choice in choices.split(",")] if choices else None,
            metavar=metavar or None,
            help="A setting.",
        )


def _default(convert, text):
    try:
        return convert(text) if text else None
    except ValueError:  # a Python object
        return None


def with_config_file(words, negations=()):
    """The options in a `--config` file go before the command's own, which win, and after a leading model.

    A `false` does nothing, unless its `--no-` form is among `negations`.
    """
    if "--config" not in words:
        return words
    import yaml  # late, since it is slow to import

    index = words.index("--config")
    file = Path(words[index + 1])
    if file.suffix not in (".yaml", ".yml"):
        raise ValueError(f"Config file must be of a yaml/yml type. {file.suffix[1:]} supplied")
    from_file = []
    for name, value in yaml.safe_load(file.read_text()).items():
        if value is True:
            from_file.append(f"--{name}")
        elif value is False:
            from_file += [f"--no-{name}"] if f"--no-{name}" in negations else []
        elif isinstance(value, list):
            from_file += [f"--{name}", *map(str, value)] if value else []
        else:
            from_file += [f"--{name}", json.dumps(value) if isinstance(value, dict) else str(value)]
    start = 0 if words[0].startswith("-") else 1
    return [*words[:start], *from_file, *words[start:index], *words[index + 2 :]]


def with_json_fields(words):
    """vLLM's spellings: underscores in names, `-O3`, and `--name.field value` for a field of a JSON value."""
    plain = []
    objects = {}
    remaining = iter(words)
    for word in remaining:
        name, equals, value = word.partition("=")
        flag, *path = name.split(".")
        if re.fullmatch(r"-O\d", word):
            plain += ["--optimization-level", word[2:]]
        elif not re.match(r"--?[a-z]", word):
            plain.append(word)
        elif path:
            fields = objects.setdefault(flag.replace("_", "-"), {})
            for key in path[:-1]:
                fields = fields.setdefault(key, {})
            text = value if equals else next(remaining, "")
            fields[path[-1].removesuffix("+")] = text.split(",") if name.endswith("+") else _json_or_text(text)
        else:
            plain.append(flag.replace("_", "-") + equals + value)
    return plain + [f"{flag}={json.dumps(fields)}" for flag, fields in objects.items()]


def _json_or_text(text):
    try:
        return json.loads(text)
    except ValueError:
        return text
