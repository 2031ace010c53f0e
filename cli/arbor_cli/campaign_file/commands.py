"""A command as words, and back. No shell ever runs it; `server_command.py` reads the server's own."""

import os
import re
import shlex
from collections.abc import Sequence
from itertools import zip_longest

from arbor_cli.campaign_file.shell.expansion import Shell, expand_tilde, reference
from arbor_cli.campaign_file.shell.script import clean
from arbor_cli.campaign_file.shell.tokens import Word, needs_shell, tokenize
from arbor_schemas.secrets import REFERENCE, VARIABLE_NAME

_ASSIGNMENT = re.compile(rf"({VARIABLE_NAME})=(.*)", re.DOTALL)
_SHELL_OPERATOR = re.compile(r"\|\|?|&&?|;|[12&]?>>?(?:&[12])?|<")
_VARIABLE_IN_VALUE = re.compile(rf"\\(?P<literal>\${VARIABLE_NAME})|(?<![^\W_])\$(?P<name>{VARIABLE_NAME})")
_NEEDS_NO_QUOTES = re.compile(rf"(?:[\w@%+=:,./{{}}-]|{REFERENCE.pattern})+")


def split(command: object, is_local: bool = True, notes: list[str] | None = None) -> list[str]:
    """The words of one simple command, a string or a list, with `~` expanded and `$NAME` written as `${NAME}`."""
    if isinstance(command, str):
        shell = Shell(os.environ, is_local=is_local, notes=[] if notes is None else notes)
        return _split_text(clean(command).strip().removeprefix("$ "), shell)
    if not isinstance(command, list) or not all(isinstance(word, str) for word in command):
        raise ValueError("expected a command, as a string or a list of words; in a list, put '{port}' in quotes")
    for word in command:
        if _SHELL_OPERATOR.fullmatch(word):
            raise needs_shell(word)
    return [expand(word) for word in command]


def join(words: Sequence[str]) -> str:
    """The inverse of `split`."""
    return " ".join(shlex.quote(word) if _needs_quotes(word) else word for word in words)


def _needs_quotes(word: str) -> bool:
    could_be_split = any(re.search(r"\s", os.environ.get(name, "")) for name in REFERENCE.findall(word))
    return could_be_split or not _NEEDS_NO_QUOTES.fullmatch(word)


def expand(value: str) -> str:
    """Like `split` for a list's word or a variable's value, where quotes are text. So are `\\$NAME` and `pa$word`."""
    return expand_tilde(_VARIABLE_IN_VALUE.sub(lambda match: match["literal"] or reference(match["name"]), value))


def escape(value: str) -> str:
    """The inverse of `expand`."""
    return re.sub(rf"\${VARIABLE_NAME}", r"\\\g<0>", value)


def split_leading_variables(words: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """The variables that a command starts by setting, with or without `env`, and the remaining words."""
    variables = {}
    for index, word in enumerate(words):
        if assignment := _ASSIGNMENT.fullmatch(word):
            variables[assignment[1]] = assignment[2]
            continue
        has_options = index + 1 < len(words) and words[index + 1].startswith("-")  # as in `env -i`
        if word not in ("$", "env", "export") or has_options:
            return variables, list(words[index:])
    return variables, []


def flag_value(words: Sequence[str], *flags: str) -> str | None:
    """The last value given to any of `flags`, as `--flag value` or `--flag=value`."""
    value = None
    for word, next_word in zip_longest(words, words[1:]):
        flag, equals, attached = word.partition("=")
        if flag in flags:
            value = attached if equals else next_word
    return value


def _split_text(text: str, shell: Shell) -> list[str]:
    words = []
    for token in tokenize(text):
        if isinstance(token, Word):
            words += shell.words(token)
        elif token != "\n":
            raise needs_shell(token)
    return words
