"""A command as a line to paste into a shell."""

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from arbor_schemas.measurements import Command
from arbor_schemas.secrets import REFERENCE, VARIABLE_NAME

MAY_BE_EMPTY = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")  # a public model needs none


def shell_line(command: Command, cwd: str) -> str:
    """To paste in this process's folder."""
    line = portable_line(command)
    return line if Path(cwd).resolve() == Path.cwd() else f"cd {_quote(cwd)} && {line}"


def portable_line(command: Command) -> str:
    """Names no folder to run in."""
    words = [_quote_word(word) for word in command.words]
    if re.match(rf"{VARIABLE_NAME}=", words[0]):  # a program that the shell would take for an assignment
        words[0] = f"''{words[0]}"
    if all(re.fullmatch(VARIABLE_NAME, name) for name in command.env):
        env = [f"{name}={_quote_word(value)}" for name, value in command.env.items()]
    else:  # only env(1) can set a variable with such a name
        env = ["env", *(_quote_word(f"{name}={value}") for name, value in command.env.items())]
    return " ".join([*env, *words])


def quote_words(words: Iterable[str]) -> str:
    return " ".join(map(_quote_word, words))


def required_variable(name: str) -> str:
    """For a shell or for Compose, which must refuse an unset one: an empty key turns authentication off."""
    return "${" + name + ("?}" if name in MAY_BE_EMPTY else ":?}")


def _quote_word(word: str) -> str:
    """Leaves each ${NAME} to the shell."""
    quoted = ""
    for index, part in enumerate(REFERENCE.split(word)):  # text and names alternate
        if index % 2:
            quoted += f'"{required_variable(part)}"'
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
