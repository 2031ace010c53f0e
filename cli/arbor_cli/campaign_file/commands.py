"""Splits a pasted command into words. No shell ever runs it, so syntax that needs a shell is refused.

shlex cannot do this: it forgets what was quoted, and that decides what `$`, `~` and `|` mean.
"""

import re
import shlex
from collections.abc import Sequence
from itertools import zip_longest
from os.path import expanduser

from arbor_schemas.secrets import REFERENCE, VARIABLE_NAME

_ASSIGNMENT = re.compile(rf"({VARIABLE_NAME})=(.*)", re.DOTALL)

# Spaces, line continuations and comments. YAML folds a line break into a space, so a continuation may arrive as a
# backslash and a space.
_SEPARATOR = re.compile(r"(?:\s|\\(?:\s|\Z)|#[^\n]*)*")
_WORD_PART = re.compile(
    r"""
      '(?P<single_quoted>[^']*)'
    | "(?P<double_quoted>(?:[^"\\]|\\.)*)"
    | \\\n                                    # a continuation inside a word
    | \\(?![ \t]+(?:-|\n|\Z))(?P<escaped>.)   # but not a folded continuation
    | (?P<unquoted>[^\s'"\\]+)
    """,
    re.VERBOSE | re.DOTALL,
)
_EXPANSION = re.compile(
    rf"\\(?P<escaped>[$`\"\\\n])|\$(?P<name>{VARIABLE_NAME})|\$\{{{VARIABLE_NAME}\}}|(?P<shell>`|\$[({{])"
)
_SHELL_OPERATOR = re.compile(r"\|\|?|&&?|;|[12&]?>>?(?:&[12])?|<")
_TILDE = re.compile(rf"^(?P<assignment>{VARIABLE_NAME}=)?(?P<home>~[\w.-]*)(?=/|$)")
_VARIABLE_IN_VALUE = re.compile(rf"\\(?P<literal>\${VARIABLE_NAME})|(?<![^\W_])\$(?P<name>{VARIABLE_NAME})")
_NEEDS_NO_QUOTES = re.compile(rf"(?:[\w@%+=:,./{{}}-]|{REFERENCE.pattern})+")


def split(command: object) -> list[str]:
    """The words of a string or a list, with `~` expanded and `$NAME` written as `${NAME}`."""
    if isinstance(command, str):
        return _split_text(command.replace("\r\n", "\n").strip().removeprefix("$ "))
    if not isinstance(command, list) or not all(isinstance(word, str) for word in command):
        raise ValueError("expected a command, as a string or a list of words; in a list, put '{port}' in quotes")
    for word in command:
        if _SHELL_OPERATOR.fullmatch(word):
            raise _needs_shell(word)
    return [expand(word) for word in command]


def join(words: Sequence[str]) -> str:
    """The inverse of `split`."""
    return " ".join(word if _NEEDS_NO_QUOTES.fullmatch(word) else shlex.quote(word) for word in words)


def expand(value: str) -> str:
    """Like `split` for a list's word or a variable's value, where quotes are text. So are `\\$NAME` and `pa$word`."""
    return _expand_tilde(_VARIABLE_IN_VALUE.sub(lambda match: match["literal"] or _reference(match["name"]), value))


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


def _split_text(text: str) -> list[str]:
    words = []
    position = _skip_separator(text, 0)
    while position < len(text):
        parts: list[str] = []
        while part := _WORD_PART.match(text, position):
            parts.append(_unquote(part, starts_word=not parts))
            position = part.end()
        if not parts:
            quote = text[position]
            raise ValueError(f"a {quote} quote is never closed; close it, or write \\{quote}")
        words.append("".join(parts))
        position = _skip_separator(text, position)
    return words


def _skip_separator(text: str, position: int) -> int:
    separator = _SEPARATOR.match(text, position)
    return separator.end() if separator else position


def _unquote(part: re.Match[str], starts_word: bool) -> str:
    if text := part["unquoted"]:
        if operator := _SHELL_OPERATOR.search(text):
            raise _needs_shell(operator[0])
        if starts_word:
            text = _expand_tilde(text)
        return _EXPANSION.sub(_replace_expansion, text)
    if text := part["double_quoted"]:
        return _EXPANSION.sub(_replace_expansion, text)
    return part["single_quoted"] or part["escaped"] or ""


def _replace_expansion(match: re.Match[str]) -> str:
    if match["shell"] == "${":
        raise _needs_shell("${...} with more than a name")
    if match["shell"]:
        raise _needs_shell(match["shell"])
    if match["escaped"]:
        return match["escaped"].strip("\n")
    return _reference(match["name"]) if match["name"] else match[0]


def _reference(name: str) -> str:
    return "${" + name + "}"


def _expand_tilde(word: str) -> str:
    # Path.expanduser raises for an unknown user, where a shell leaves the word as written.
    return _TILDE.sub(lambda match: (match["assignment"] or "") + expanduser(match["home"]), word)  # noqa: PTH111


def _needs_shell(syntax: str) -> ValueError:
    return ValueError(
        f"{syntax} needs a shell, and Arbor runs commands without one; "
        "remove it, or put the command in a wrapper script and give that script as the command"
    )
