"""A command as a line to paste into a shell."""

import os
import re
import shlex
from pathlib import Path

from arbor_schemas.measurements import Command
from arbor_schemas.secrets import REFERENCE, VARIABLE_NAME

_MAY_BE_EMPTY = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")  # a public model needs none


def shell_line(command: Command, cwd: str) -> str:
    words = [_quote_word(word) for word in command.words]
    if re.match(rf"{VARIABLE_NAME}=", words[0]):  # a program that the shell would take for an assignment
        words[0] = f"''{words[0]}"
    if all(re.fullmatch(VARIABLE_NAME, name) for name in command.env):
        env = [f"{name}={_quote_word(value)}" for name, value in command.env.items()]
    else:  # only env(1) can set a variable with such a name
        env = ["env", *(_quote_word(f"{name}={value}") for name, value in command.env.items())]
    change_directory = [] if Path(cwd).resolve() == Path.cwd() else ["cd", _quote(cwd), "&&"]
    return " ".join([*change_directory, *env, *words])


def _quote_word(word: str) -> str:
    """Leaves each ${NAME} to the shell, which must refuse an unset one: an empty key turns authentication off."""
    quoted = ""
    for index, part in enumerate(REFERENCE.split(word)):  # text and names alternate
        if index % 2:
            quoted += '"${' + part + ('?}"' if part in _MAY_BE_EMPTY else ':?}"')
        elif part:
            quoted += _quote(part)
    return quoted or "''"


def _quote(text: str) -> str:
    if text.isprintable():
        return shlex.quote(text)
    return "$'" + "".join(map(_ansi_c_escape, os.fsencode(text))) + "'"


def _ansi_c_escape(byte: int) -> str:
    char = chr(byte)
    is_plain = char.isascii() and char.isprintable() and char not in "\\'"
    return char if is_plain else f"\\{byte:03o}"
