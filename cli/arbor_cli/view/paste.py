"""A command as a line for the user's shell."""

import os
import re
import shlex
from pathlib import Path

from arbor_schemas.measurements import Command
from arbor_schemas.references import NAME, REFERENCE


def shell_line(command: Command, cwd: str) -> str:
    words = [_word(word) for word in command.words]
    if re.match(rf"{NAME}=", words[0]):  # a program, though it reads as an assignment
        words[0] = f"''{words[0]}"
    if all(re.fullmatch(NAME, name) for name in command.env):
        env = [f"{name}={_word(value)}" for name, value in command.env.items()]
    else:
        env = ["env", *(_word(f"{name}={value}") for name, value in command.env.items())]
    move = [] if Path(cwd).resolve() == Path.cwd() else ["cd", _literal(cwd), "&&"]
    return " ".join([*move, *env, *words])


def _word(word: str) -> str:
    """Quoted, but for each ${NAME}. The shell must refuse an unset one: an empty key turns authentication off."""
    parts = enumerate(REFERENCE.split(word))
    return "".join(f'"${{{part}:?}}"' if index % 2 else _literal(part) for index, part in parts if part) or "''"


def _literal(text: str) -> str:
    if text.isprintable():
        return shlex.quote(text)
    safe = (chr(b) if 32 <= b < 127 and chr(b) not in "\\'" else f"\\{b:03o}" for b in os.fsencode(text))
    return f"$'{''.join(safe)}'"
