"""The commands of a pasted script, in order, by tree-sitter's grammar of bash.

That grammar misreads some words (it cuts `$A/$B/c` in two), so it is given a stand-in for each word.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from arbor_cli.campaign_file.shell.tokens import ShellError, Word, needs_shell

if TYPE_CHECKING:
    from tree_sitter import Node

_KEYWORDS = {
    "if", "then", "elif", "else", "fi", "for", "while", "until", "do", "done", "case", "esac", "function",
    "{", "}", "!", "[", "[[",
}  # fmt: skip
_STAND_IN = re.compile(r"w(\d+)")
_OUTPUT_REDIRECTION = re.compile(r"[\d&]?>.?")
_SEPARATORS = {"\n", ";", "&&", "||", "&", "|", "|&"}


@dataclass
class Statement:
    """One simple command."""

    words: list[Word] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)  # descriptions of its redirections, and of its `&`
    joined_by: str = "\n"  # the operator before it
    in_background: bool = False


def parse(tokens: Sequence[Word | str]) -> list[Statement]:
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    _check_syntax_is_simple(tokens)
    stand_ins = [token if isinstance(token, str) else f"w{index}" for index, token in enumerate(tokens)]
    parser = Parser(Language(tree_sitter_bash.language()))
    root = parser.parse(" ".join(stand_ins).encode() + b"\n").root_node
    if root.has_error:
        operators = dict.fromkeys(token for token in tokens if isinstance(token, str) and token != "\n")
        raise ShellError(f"a shell could not read it either; look at each {' and '.join(operators)}, or quote it")
    reader = _Reader(tokens)
    try:
        reader.read_children(root)
    except RecursionError:
        raise ShellError("holds too many commands; give only the one that starts the server") from None
    return reader.statements


def _check_syntax_is_simple(tokens: Sequence[Word | str]) -> None:
    for previous, token in zip(["\n", *tokens], tokens, strict=False):
        if token in ("(", ")", ";;"):
            raise needs_shell(str(token))
        if isinstance(token, str) and token.lstrip("0123456789").startswith("<<"):
            raise needs_shell(token)
        if isinstance(token, Word) and previous in _SEPARATORS and token.literal in _KEYWORDS:
            raise needs_shell(f"`{token.literal}`")


class _Reader:
    def __init__(self, tokens: Sequence[Word | str]) -> None:
        self.statements: list[Statement] = []
        self._tokens = tokens
        self._operator = "\n"

    def read_children(self, node: "Node") -> None:
        for child in node.children:
            self._read(child)

    def _read(self, node: "Node") -> None:
        if node.type == "command":
            self._begin_statement()
            self.read_children(node)
        elif node.type == "redirected_statement":
            if not node.child_by_field_name("body"):
                self._begin_statement()
            self.read_children(node)
        elif node.type in ("list", "command_name"):
            self.read_children(node)
        elif node.type == "word":
            self.statements[-1].words.append(self._word(node))
        elif node.type == "file_redirect":
            self._read_redirection(node)
        elif node.type == "pipeline":
            self._read_pipeline(node)
        elif node.type in _SEPARATORS:
            self._read_separator(node.type)
        else:
            raise needs_shell(f"a {node.type.replace('_', ' ')}")

    def _begin_statement(self) -> None:
        self.statements.append(Statement(joined_by=self._operator))
        self._operator = "\n"

    def _read_separator(self, operator: str) -> None:
        self._operator = operator
        if operator == "&":
            self.statements[-1].dropped.append("the trailing &")
            self.statements[-1].in_background = True

    def _read_redirection(self, node: "Node") -> None:
        operator = _text(node).split()[0]
        target, *later_words = map(self._word, node.children_by_field_name("destination"))
        if not _OUTPUT_REDIRECTION.fullmatch(operator) and target.literal != "/dev/null":
            raise ShellError(f"{operator} reads a file, which needs a shell; fill in any <placeholder>, or quote it")
        if target.literal.startswith("-"):
            raise ShellError(f"{operator} is followed by an option; quote it, or remove it")
        self.statements[-1].dropped.append(f"the redirection {operator}{target.literal or '...'}")
        self.statements[-1].words += later_words

    def _read_pipeline(self, node: "Node") -> None:
        """Only a pipe into `tee` leaves the server as it is."""
        first, *consumers = node.named_children
        self._read(first)
        for consumer in consumers:
            reader = _Reader(self._tokens)
            reader._read(consumer)
            programs = [statement.words[0].literal if statement.words else "" for statement in reader.statements]
            if other := next((program or "a command" for program in programs if program != "tee"), None):
                raise needs_shell(f"the pipe into {other.partition('=')[0]}")
            self.statements[-1].dropped.append("the pipe into tee")

    def _word(self, node: "Node") -> Word:
        stand_in = _STAND_IN.fullmatch(_text(node))
        token = self._tokens[int(stand_in[1])] if stand_in else None
        if not isinstance(token, Word):
            raise needs_shell(_text(node))
        return token


def _text(node: "Node") -> str:
    return (node.text or b"").decode()
