"""A pasted command as words. No shell ever sees it, so what only a shell could do is refused.

shlex cannot do this: it forgets what was quoted, and that decides what `$`, `~` and `|` mean.
"""

import re
import shlex
from collections.abc import Sequence
from os.path import expanduser

from arbor_schemas.references import NAME, REFERENCE

ASSIGNMENT = re.compile(rf"({NAME})=(.*)", re.DOTALL)

# YAML folds a line break into a space, so a continuation may arrive as a backslash and a space.
_GAP = re.compile(r"(?:\s|\\(?:\s|\Z)|#[^\n]*)*")
_PIECE = re.compile(
    r"""'(?P<single>[^']*)' | "(?P<double>(?:[^"\\]|\\.)*)" | (?P<joint>\\\n)
    | \\(?![ \t]+(?:-|\n|\Z))(?P<escaped>.) | (?P<bare>[^\s'"\\]+)""",
    re.VERBOSE | re.DOTALL,
)
_EXPANSION = re.compile(rf"\\(?P<escaped>[$`\"\\\n])|\$(?P<name>{NAME})|\$\{{{NAME}\}}|(?P<shell>`|\$[({{])")
_OPERATOR = re.compile(r"\|\|?|&&?|;|[12&]?>>?(?:&[12])?|<")
_HOME = re.compile(rf"^({NAME}=)?(~[\w.-]*)(?=/|$)")


def split(command: object) -> list[str]:
    """The words of a string or a list, with `~` expanded and `$NAME` as `${NAME}`."""
    if isinstance(command, str):
        return _words(command.replace("\r\n", "\n").strip().removeprefix("$ "))
    if not isinstance(command, list) or not all(isinstance(word, str) for word in command):
        raise ValueError("expected a command, as a string or a list of words; in a list, put '{port}' in quotes")
    if operator := next(filter(_OPERATOR.fullmatch, command), None):
        raise _needs_shell(operator)
    return [expand(word) for word in command]


def join(words: Sequence[str]) -> str:
    """What `split` turns back into `words`."""
    plain = re.compile(rf"(?:[\w@%+=:,./{{}}-]|{REFERENCE.pattern})+")
    return " ".join(word if plain.fullmatch(word) else shlex.quote(word) for word in words)


def expand(value: str) -> str:
    """A list's word or a variable's value, where quotes mean nothing: `\\$NAME` and `pa$word` stay as text."""
    return _home(re.sub(rf"\\(\${NAME})|(?<![^\W_])\$({NAME})", lambda match: match[1] or f"${{{match[2]}}}", value))


def escape(value: str) -> str:
    """What `expand` turns back into `value`."""
    return re.sub(rf"\${NAME}", r"\\\g<0>", value)


def leading_variables(words: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """The variables that a command sets first, with or without `env`, and the rest of it."""
    variables = {}
    for index, word in enumerate(words):
        following = words[index + 1] if index + 1 < len(words) else ""
        if match := ASSIGNMENT.fullmatch(word):
            variables[match[1]] = match[2]
        elif word not in ("$", "env", "export") or following.startswith("-"):
            return variables, list(words[index:])
    return variables, []


def option(words: Sequence[str], *flags: str) -> str | None:
    """The last value given to any of `flags`, as `--flag value` or `--flag=value`."""
    value = None
    for word, following in zip(words, [*words[1:], None], strict=False):
        flag, equals, attached = word.partition("=")
        if flag in flags:
            value = attached if equals else following
    return value


def _words(text: str) -> list[str]:
    words, at = [], 0
    while (gap := _GAP.match(text, at)) and (at := gap.end()) < len(text):
        pieces: list[str] = []
        while piece := _PIECE.match(text, at):
            pieces.append(_unquoted(piece, first=not pieces))
            at = piece.end()
        if not pieces:
            raise ValueError(f"a {text[at]} quote is never closed; close it, or write \\{text[at]}")
        words.append("".join(pieces))
    return words


def _unquoted(piece: re.Match[str], first: bool) -> str:
    if bare := piece["bare"]:
        if operator := _OPERATOR.search(bare):
            raise _needs_shell(operator[0])
        return _EXPANSION.sub(_expanded, _home(bare) if first else bare)
    if piece["double"]:
        return _EXPANSION.sub(_expanded, piece["double"])
    return piece["single"] or piece["escaped"] or ""


def _expanded(match: re.Match[str]) -> str:
    if match["shell"]:
        raise _needs_shell("${...} with more than a name" if match["shell"] == "${" else match["shell"])
    if match["escaped"]:
        return match["escaped"].strip("\n")
    return f"${{{match['name']}}}" if match["name"] else match[0]


def _home(word: str) -> str:
    # Path.expanduser raises for an unknown user, whom a shell leaves as written.
    return _HOME.sub(lambda match: (match[1] or "") + expanduser(match[2]), word)  # noqa: PTH111


def _needs_shell(operator: str) -> ValueError:
    return ValueError(
        f"{operator} needs a shell, and commands never pass through one; "
        "remove it, or put the command in a wrapper script and name that"
    )
