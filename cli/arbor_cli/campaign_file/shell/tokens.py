"""Cuts a command's text into words and operators, and remembers what was quoted in each word."""

import codecs
import re
from dataclasses import dataclass

from arbor_schemas.secrets import VARIABLE_NAME


class ShellError(ValueError):
    """Says what cannot be understood, and what to do about it."""


def needs_shell(syntax: str) -> ShellError:
    return ShellError(
        f"{syntax} needs a shell, and Arbor runs commands without one; "
        "remove it, or put the command in a wrapper script and give that script as the command"
    )


@dataclass(frozen=True)
class Text:
    text: str
    quoted: bool


@dataclass(frozen=True)
class Parameter:
    """`$NAME`, or `${NAME}` with an operator such as `:-` and its argument."""

    name: str
    quoted: bool
    operator: str = ""
    argument: tuple["Text | Parameter", ...] = ()


Part = Text | Parameter
ALL_ITEMS = "[@]"  # the operator of `${NAME[@]}`
WORKING_FOLDER = "$(pwd)"  # the name of the parameter that stands for this command


@dataclass(frozen=True)
class Word:
    parts: tuple[Part, ...]
    column: int = 0
    items: tuple["Word", ...] | None = None  # of `NAME=(...)`

    @property
    def start(self) -> str:
        """The unquoted text that it starts with."""
        first = self.parts[0] if self.parts else None
        return first.text if isinstance(first, Text) and not first.quoted else ""

    @property
    def literal(self) -> str:
        """Its text, if none of that is quoted or a parameter."""
        return self.start if len(self.parts) == 1 else ""


# Spaces, line continuations and comments. YAML folds a line break into a space, so a continuation may arrive as a
# backslash and a space.
_SEPARATOR = re.compile(r"(?:[^\S\n]|\\[^\S\n]+(?:#[^\n]*)?\n|\\(?:\s|\Z)|#[^\n]*)*")
_OPERATOR = re.compile(r"\n|&&|\|[|&]?|;;?|&>>?|&|\d?(?:>[>&|]?|<<<|<<|<)|[()]")
_UNQUOTED = re.compile(r"[^\s'\"\\$`|&;<>()]+")
_UNQUOTED_IN_BRACES = re.compile(r"[^'\"\\$`}]+")
_DOUBLE_QUOTED = re.compile(r'(?:[^"\\$`]|\\[^$`"\\\n])+')
_SINGLE_QUOTED = re.compile(r"'([^']*)'")
_C_QUOTED = re.compile(r"\$'((?:[^'\\]|\\.)*)'", re.DOTALL)
_C_ESCAPE = re.compile(r"\\(?:[abfnrtv\\'\"]|[0-7]{1,3}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4})")
_ESCAPE = re.compile(r"\\(?![ \t]+(?:-|\n|\Z))(.)", re.DOTALL)  # but not a folded continuation
_PWD = re.compile(r"\$\(\s*pwd\s*\)|`\s*pwd\s*`")
# A `$1` within a word is more likely part of a password than a script's argument.
_PARAMETER = re.compile(rf"\$({VARIABLE_NAME}|(?<![^\s\"]\$)[1-9@*](?![^\s\"]))")
_BRACED_PARAMETER = re.compile(rf"\$\{{({VARIABLE_NAME}|[1-9@*])(:?[-=?+]|\[@\](?=\}})|(?=\}}))")
_SUBSTITUTION = re.compile(r"`|\$\(\(?|\$\{")
_ARRAY_START = re.compile(rf"{VARIABLE_NAME}\+?=\(")


def tokenize(text: str) -> list[Word | str]:
    """An operator or a line break is given as its text."""
    try:
        return _Scanner(text).tokens()
    except RecursionError:
        raise ShellError("is nested too deeply; write the values out") from None


class _Scanner:
    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0

    def tokens(self, end: str | None = None) -> list[Word | str]:
        tokens: list[Word | str] = []
        while self._take(_SEPARATOR) and self._position < len(self._text):
            operator = self._take(_OPERATOR)
            if operator and operator[0] == end:
                return tokens
            tokens.append(operator[0] if operator else self._word())
        if end:
            raise ShellError("a ( is never closed; close it")
        return tokens

    def _word(self) -> Word:
        column = self._position - self._text.rfind("\n", 0, self._position) - 1
        if array := self._take(_ARRAY_START):
            items = [token for token in self.tokens(end=")") if token != "\n"]
            if operator := next((item for item in items if isinstance(item, str)), None):
                raise needs_shell(operator)
            words = tuple(item for item in items if isinstance(item, Word))
            return Word((Text(array[0].removesuffix("("), quoted=False),), column, words)
        return Word(self._parts(_UNQUOTED), column)

    def _parts(self, unquoted: re.Pattern[str]) -> tuple[Part, ...]:
        parts: list[Part] = []
        while True:
            if match := self._take(unquoted):
                parts.append(Text(match[0], quoted=False))
            elif match := self._take(_SINGLE_QUOTED):
                parts.append(Text(match[1], quoted=True))
            elif match := self._take(_C_QUOTED):
                parts.append(Text(_C_ESCAPE.sub(_decode_escape, match[1]), quoted=True))
            elif self._skip("\\\n"):
                continue
            elif match := self._take(_ESCAPE):
                parts.append(Text(match[1], quoted=True))
            elif self._skip('"'):
                parts += self._double_quoted_parts()
            elif self._skip("'"):
                raise _unclosed("'")
            elif part := self._dollar(quoted=False):
                parts.append(part)
            else:
                return tuple(parts)

    def _double_quoted_parts(self) -> list[Part]:
        parts: list[Part] = []
        while not self._skip('"'):
            if match := self._take(_DOUBLE_QUOTED):
                parts.append(Text(match[0], quoted=True))
            elif match := self._take(_ESCAPE):
                parts.append(Text(match[1].strip("\n"), quoted=True))
            elif part := self._dollar(quoted=True):
                parts.append(part)
            else:
                raise _unclosed('"')
        return parts or [Text("", quoted=True)]

    def _dollar(self, quoted: bool) -> Part | None:
        if self._take(_PWD):
            return Parameter(WORKING_FOLDER, quoted)
        if match := self._take(_PARAMETER):
            return Parameter(match[1], quoted)
        if match := self._take(_BRACED_PARAMETER):
            argument = self._parts(_UNQUOTED_IN_BRACES)
            if not self._skip("}"):
                raise ShellError("a ${ is never closed; close it with }")
            return Parameter(match[1], quoted, match[2], argument)
        if match := self._take(_SUBSTITUTION):
            raise needs_shell("${...} that edits a value" if match[0] == "${" else match[0])
        return Text("$", quoted) if self._skip("$") else None

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self._text, self._position)
        if match:
            self._position = match.end()
        return match

    def _skip(self, text: str) -> bool:
        is_next = self._text.startswith(text, self._position)
        if is_next:
            self._position += len(text)
        return is_next


def _decode_escape(escape: re.Match[str]) -> str:
    return codecs.decode(escape[0], "unicode_escape").strip("\0")


def _unclosed(quote: str) -> ShellError:
    return ShellError(f"a {quote} quote is never closed; close it, or write \\{quote}")
