"""Turns a word into a server's arguments: `~`, variables, word splitting and patterns, in a shell's order.

A variable of the environment stays as `${NAME}` wherever it is one word, since it may be a secret.
`campaign_file/variables.py` fills in those that are not.
"""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from arbor_cli.campaign_file.shell.tokens import ALL_ITEMS, WORKING_FOLDER, Parameter, Part, ShellError, Text, Word
from arbor_schemas.secrets import REFERENCE, UNKNOWN_VALUE, VARIABLE_NAME, is_plain_setting, is_secret

_TILDE = re.compile(rf"^(?P<assignment>{VARIABLE_NAME}=)?(?P<home>~[\w.-]*)(?=/|$)")
_TILDE_IN_PATH_LIST = re.compile(r"(?<=:)~(?=/|:|$)")
_BLANKS = re.compile(r"[ \t\n]+")
_OPTIONS = re.compile(r"\s*--[a-z][\w-]*[\s=]")
_STARTS_WITH_FLAG = re.compile(r"\s*--?[A-Za-z]")
_AWAITS_VALUE = re.compile(r"(?:^|\s)(?:(?P<flag>-[\w.-]+)\s+|(?P<name>[\w.-]+)=\S*)$")
_WILDCARD = re.compile(r"[*?[]")
_BRACE_LIST = re.compile(r"\{[^{}]*(,|\.\.)[^{}]*\}")
_MAX_LENGTH = 100_000  # of a value, or of an array


@dataclass(frozen=True)
class _Piece:
    text: str
    quoted: bool = False
    splits: bool = False  # at blanks, as the value of an unquoted variable does


_NEXT_WORD = _Piece(" ", splits=True)


@dataclass
class Shell:
    """What a word's meaning depends on, and what expanding words has shown."""

    environment: Mapping[str, str]
    folder: Path | None = None  # where commands run; None where that is on another host, or patterns are not wanted
    is_local: bool = True  # whether the server will see `environment`
    variables: dict[str, str] = field(default_factory=dict)  # those that the script sets
    arrays: dict[str, list[str]] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict, repr=False)  # values that the script gives to secret names
    used: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    _before: str = field(default="", repr=False)  # the previous word, and the start of the one being expanded

    def words(self, word: Word) -> list[str]:
        if word.items is not None:
            raise ShellError("an array is set in the middle of a command; set it on a line of its own")
        if _BRACE_LIST.search("".join(part.text for part in word.parts if isinstance(part, Text) and not part.quoted)):
            self.notes.append("a list in {braces} is passed as it is written, where bash would make several words")
        self._before += word.start
        words = [text for pieces in _split(self._pieces(word.parts)) for text in self._match_files(pieces)]
        self._before = f"{words[-1]} " if words else ""
        return words

    def text(self, parts: Sequence[Part]) -> str:
        """As the value of an assignment, which is never split."""
        first, *rest = parts or [Text("", quoted=True)]
        expanded = [first, *rest]
        for index, part in enumerate(expanded):
            if isinstance(part, Text) and not part.quoted:
                expanded[index] = replace(part, text=_TILDE_IN_PATH_LIST.sub(lambda _: expand_tilde("~"), part.text))
        whole = [replace(part, quoted=True) if isinstance(part, Parameter) else part for part in expanded]
        return _limited("".join(piece.text for piece in self._pieces(whole)))

    def assign(self, name: str, value: str) -> None:
        is_new_secret = value and _is_one_secret(name, value) and not REFERENCE.search(value)
        if is_new_secret and self.secrets.setdefault(name, value) == value:
            value = reference(name)
        self.variables[name] = _limited(value)

    def assign_array(self, name: str, items: list[str]) -> None:
        _limited(" ".join(items))
        self.arrays[name] = items

    def fill_in(self, text: str) -> str:
        """With the values of this machine's variables, where the server will see those and they are no secrets."""
        return REFERENCE.sub(lambda match: self._public_value(match[1], match[0]), text)

    def _public_value(self, name: str, default: str) -> str:
        value = self.environment.get(name)
        return value if value is not None and self.is_local and not _is_one_secret(name, value) else default

    def _pieces(self, parts: Sequence[Part]) -> Iterator[_Piece]:
        for index, part in enumerate(parts):
            if isinstance(part, Parameter):
                yield from self._parameter(part)
            elif index == 0 and not part.quoted and (len(parts) == 1 or "/" in part.text):
                yield _Piece(expand_tilde(part.text))
            else:
                yield _Piece(part.text, part.quoted)

    def _parameter(self, parameter: Parameter) -> Iterator[_Piece]:
        name = parameter.name
        self.used.add(name)
        if name == WORKING_FOLDER:
            yield _Piece(str(self.folder) if self.folder else reference("PWD"), quoted=True)
        elif name in self.arrays:
            items = self.arrays[name] if parameter.operator == ALL_ITEMS else self.arrays[name][:1]
            for index, item in enumerate(items):
                yield from [_NEXT_WORD] if index else []
                yield _Piece(item, parameter.quoted, splits=not parameter.quoted)
        elif parameter.operator not in ("", ALL_ITEMS):
            yield from self._conditional(parameter)
        elif name in ("@", "*"):
            self.notes.append(f"${name} was dropped: a pasted script has no arguments")
        elif name.isdigit():
            raise ShellError(f"${name} is an argument of a script; write its value, or \\$ for a dollar sign")
        else:
            yield self._value(name, self.variables.get(name, reference(name)), parameter.quoted)

    def _conditional(self, parameter: Parameter) -> Iterator[_Piece]:
        """`${NAME:-x}` and its kin. This machine's environment decides, in a fleet too."""
        name = parameter.name
        value = self.fill_in(self.variables[name]) if name in self.variables else self.environment.get(name)
        is_set = bool(value) if parameter.operator.startswith(":") else value is not None
        kind = parameter.operator[-1]
        if kind == "+":
            yield from self._argument(parameter) if is_set else [_Piece("", parameter.quoted, splits=True)]
        elif kind == "?" and value == "" and not is_set:
            raise ShellError(f"${name} is empty, which the command forbids; give it a value")
        elif kind == "?" or is_set:
            yield self._value(name, self.variables.get(name, reference(name)), parameter.quoted)
        elif kind == "=":
            self.assign(name, self.text(parameter.argument))
            yield self._value(name, self.variables[name], parameter.quoted)
        else:
            self.notes.append(f"${name} has no value here, so its default was used")
            yield from self._argument(parameter)

    def _argument(self, parameter: Parameter) -> Iterator[_Piece]:
        yield _Piece("", parameter.quoted, splits=True)
        for piece in self._pieces(parameter.argument):
            quoted = parameter.quoted or piece.quoted or _awaits_secret(self._before)
            yield _Piece(piece.text, quoted, splits=not quoted)

    def _value(self, name: str, text: str, quoted: bool) -> _Piece:
        """A variable's value. JSON and a path are kept whole, since no server could use them in pieces."""
        value = text if quoted else self.fill_in(text)
        is_whole = quoted or value.startswith(("{", "[")) or os.path.exists(value)  # noqa: PTH110
        if is_whole or (value and not _BLANKS.search(value) and not _is_path_pattern(value)):
            return _Piece(text, quoted=True)
        if value and _awaits_secret(self._before):
            self._note_kept_whole(name)
            return _Piece(text, quoted=True)
        opened = REFERENCE.sub(self._value_to_split, text)
        if len(opened.split()) != 1:
            self.notes.append(f"${name} was split into {len(opened.split())} words")
        return _Piece(opened, splits=True)

    def _value_to_split(self, match: re.Match[str]) -> str:
        """The words of a split value are stored, so it must be options, settings or paths. Any other stays whole."""
        value = self._public_value(match[1], match[0])
        if _BLANKS.search(value):
            is_public = _STARTS_WITH_FLAG.match(value) or all(map(self._is_setting_or_path, value.split()))
            if is_public and not _awaits_secret(match.string[: match.start()]):
                return value
            self._note_kept_whole(match[1])
        return value if not value or self._matches_files(value) else match[0]

    def _is_setting_or_path(self, word: str) -> bool:
        is_path = word.startswith(("/", "./", "../")) or os.path.exists(Path(self.folder or "", word))  # noqa: PTH110
        return is_path or is_plain_setting(word) or self._matches_files(word)

    def _matches_files(self, value: str) -> bool:
        return _is_path_pattern(value) and bool(glob.glob(value, root_dir=self.folder))  # noqa: PTH207

    def _note_kept_whole(self, name: str) -> None:
        self.notes.append(f"${name} stays one word, since it may be a secret; if it is several, write them out")

    def _match_files(self, pieces: Sequence[_Piece]) -> list[str]:
        """A pattern that matches no file stays as it is."""
        text = "".join(piece.text for piece in pieces)
        if not any(_WILDCARD.search(piece.text) for piece in pieces if not piece.quoted):
            return [text]
        if text == "*" or self.folder is None:  # a lone * means "any", as in --allowed-origins *
            if "*" in text:
                self.notes.append("a * is passed as it is written, not matched against files")
            return [text]
        filled = [replace(piece, text=self.fill_in(piece.text)) for piece in pieces]
        pattern = "".join(glob.escape(piece.text) if piece.quoted else piece.text for piece in filled)
        matches = sorted(glob.glob(pattern, root_dir=self.folder))  # noqa: PTH207
        if matches:
            self.notes.append(f"{text} matched {', '.join(matches[:3])}{', ...' if len(matches) > 3 else ''}")
        return matches or [text]


def reference(name: str) -> str:
    return "${" + name + "}"


def expand_tilde(word: str) -> str:
    # Path.expanduser raises for an unknown user, where a shell leaves the word as written.
    return _TILDE.sub(lambda match: (match["assignment"] or "") + os.path.expanduser(match["home"]), word)  # noqa: PTH111


def _is_one_secret(name: str, value: str) -> bool:
    """`AUTH_ARGS="--api-key x"` is several words, of which one is hidden later. An empty secret is still a word."""
    return is_secret(name, value or UNKNOWN_VALUE) and not _OPTIONS.match(value)


def _awaits_secret(text: str) -> bool:
    """Whether the text ends as `--api-key ` and `PASSWORD=` do."""
    match = _AWAITS_VALUE.search(text)
    return match is not None and is_secret(match["flag"] or match["name"])


def _is_path_pattern(value: str) -> bool:
    return "*" in value and "/" in value


def _limited(value: str) -> str:
    if len(value) > _MAX_LENGTH:
        raise ShellError("has a variable of over 100 kB; move long arguments into files that the server reads")
    return value


def _split(pieces: Iterator[_Piece]) -> list[list[_Piece]]:
    """The pieces of each word. An empty word counts only if it was quoted."""
    words: list[list[_Piece]] = [[]]
    for piece in pieces:
        first, *later = _BLANKS.split(piece.text) if piece.splits and not piece.quoted else [piece.text]
        words[-1].append(replace(piece, text=first))
        words += [[replace(piece, text=text)] for text in later]
    return [word for word in words if any(piece.text or piece.quoted for piece in word)]
