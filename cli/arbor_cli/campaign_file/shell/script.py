"""Follows a pasted script up to the command that starts the server, and refuses what it cannot follow."""

import os
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from arbor_cli.campaign_file.shell import statements
from arbor_cli.campaign_file.shell.expansion import Shell, reference
from arbor_cli.campaign_file.shell.statements import Statement
from arbor_cli.campaign_file.shell.tokens import Parameter, ShellError, Text, Word, tokenize
from arbor_schemas.secrets import REFERENCE, VARIABLE_NAME

_ASSIGNMENT = re.compile(rf"(?P<name>{VARIABLE_NAME})(?P<appends>\+?)=(?P<value>.*)", re.DOTALL)
_HARMLESS_SET_OPTION = re.compile(r"[-+][euxvEo]+|pipefail|errexit|nounset|xtrace")
_PREFIXES = ("exec", "nohup", "time")
_BUILTINS = {"alias", "conda", "declare", "eval", "local", "module", "popd", "pushd", "read", "trap", "ulimit", "umask"}
_USE_A_SCRIPT = "do that before you start Arbor, or in a wrapper script that you give as the command"
_KEEP_LINE_BREAKS = "in YAML, write `command: |` to keep the line breaks"


@dataclass(frozen=True)
class Script:
    words: list[str]  # of the server's command
    env: dict[str, str]
    cwd: str | None = None  # where its `cd` leads, from the folder that it starts in


def resolve(text: str, shell: Shell) -> Script:
    interpreter = _Interpreter(shell)
    for statement in statements.parse(tokenize(clean(text))):
        interpreter.run(statement)
    if not interpreter.words and text.lstrip().startswith("#"):
        raise ShellError(f"is all a comment; {_KEEP_LINE_BREAKS}")
    return Script(interpreter.words, interpreter.exported_variables(), interpreter.cwd)


def clean(text: str) -> str:
    return textwrap.dedent(text.replace("\r\n", "\n"))


def without_prefixes(words: Sequence[str], notes: list[str]) -> list[str]:
    """Drops the words that only say how a shell should start the program."""
    start = 0
    while start + 1 < len(words) and words[start] in _PREFIXES and not words[start + 1].startswith("-"):
        notes.append(f"{words[start]} was dropped: Arbor starts and stops the server itself")
        start += 1
    return list(words[start:])


class _Interpreter:
    def __init__(self, shell: Shell) -> None:
        self.words: list[str] = []
        self.cwd: str | None = None
        self._shell = shell
        self._given = dict(shell.variables)
        self._exported: set[str] = set()
        self._for_server: dict[str, str] = {}  # as in `NAME=value server`
        self._server: Statement | None = None  # the latest line of its command
        self._server_column = 0

    def exported_variables(self) -> dict[str, str]:
        """One that is set and never used can only be meant for the server, though a shell would keep it."""
        shell = self._shell
        env = {}
        for name, value in shell.variables.items():
            if self._given.get(name) == value and name not in self._exported:
                continue
            if name in self._exported or name in shell.environment:
                env[name] = value
            elif name not in shell.used and name not in self._for_server:
                shell.notes.append(f"{name} is set without export, and is passed to the server all the same")
                env[name] = value
        return env | self._for_server

    def run(self, statement: Statement) -> None:
        words = statement.words[1:] if statement.words and statement.words[0].literal == "$" else statement.words
        statement = replace(statement, words=words)
        if statement.joined_by == "||":
            if not words or words[0].literal != "exit":
                raise ShellError(f"|| needs a shell, unless exit follows it; {_USE_A_SCRIPT}")
        elif self._server:
            self._run_after_server(statement, self._server)
        elif words:
            self._run_before_server(statement)
        if statement.dropped:
            dropped = " and ".join(statement.dropped)
            self._shell.notes.append(f"dropped {dropped}: Arbor runs the server and keeps its log itself")

    def _run_before_server(self, statement: Statement) -> None:
        words = statement.words
        if words[0].literal == "export":
            words = self._export(words)
        count = next((index for index, word in enumerate(words) if not _ASSIGNMENT.match(word.start)), len(words))
        assignments, command = words[:count], words[count:]
        if not command:
            for assignment in assignments:
                self._assign(assignment)
        elif not self._run_builtin(command):
            self._server = statement
            self._server_column = statement.words[0].column
            self._start_server(assignments, command)

    def _run_after_server(self, statement: Statement, server: Statement) -> None:
        """A later line belongs to the server's command if a backslash is all that it lacks."""
        from arbor_profiler.command import wrappers

        if [word.literal for word in statement.words] == ["wait"]:
            self._shell.notes.append("wait was dropped")
            return
        words = self._expand(statement.words)
        is_indented = bool(statement.words) and statement.words[0].column > self._server_column
        is_argument = not words or words[0].startswith(("-", "{", "${")) or self.words[-1:] == ["--"]
        lacks_image = wrappers.names_container_client(self.words) and not wrappers.container_options(self.words)
        is_next_line = statement.joined_by == "\n" and not server.in_background
        if not is_next_line or not (is_indented or is_argument or lacks_image):
            raise ShellError(
                f"holds two commands, {_program_name(self.words)} and {_program_name(words)}; keep the one that "
                "starts the server, or give a wrapper script. If they are one, end each line but the last with \\"
            )
        self._shell.notes.append("a line was joined to the one before it, which a shell would not do without a \\")
        self.words += words
        self._server = statement

    def _start_server(self, assignments: Sequence[Word], command: Sequence[Word]) -> None:
        """A shell expands the command before it sets the variables in front of it."""
        shell = self._shell
        before = dict(shell.variables)
        names = [self._assign(assignment) for assignment in assignments]
        self._for_server = {name: shell.variables[name] for name in names if name in shell.variables}
        shadowing = [name for name in self._for_server if name in before or name in shell.environment]
        shell.variables = {name: value for name, value in shell.variables.items() if name not in shadowing} | before
        for name in _parameter_names(command) & set(self._for_server):
            source = "its earlier value, as in a shell" if name in shadowing else "the value in front of the command"
            shell.notes.append(f"${name} in the command has {source}")
        self.words = without_prefixes(self._expand(command), shell.notes)

    def _export(self, words: list[Word]) -> list[Word]:
        """Returns the rest of the line, which YAML may have folded the next one into."""
        shell = self._shell
        for index, word in enumerate(words):
            if _ASSIGNMENT.match(word.start):
                self._exported.add(self._assign(word))
            elif word.literal in shell.variables or word.literal in shell.environment or word.literal.isupper():
                self._exported.add(word.literal)
            elif word.literal != "export":
                quoted = _ASSIGNMENT.fullmatch(shell.text(word.parts)) if not word.start else None
                if not quoted:
                    return words[index:]
                shell.assign(quoted["name"], quoted["value"])
                self._exported.add(quoted["name"])
        return []

    def _assign(self, word: Word) -> str:
        shell = self._shell
        match = _ASSIGNMENT.match(word.start)
        assert match
        name = match["name"]
        if word.items is not None:
            earlier_items = shell.arrays.get(name, []) if match["appends"] else []
            shell.assign_array(name, earlier_items + self._expand(word.items))
            return name
        inherited = reference(name) if name in shell.environment else ""
        earlier = shell.variables.get(name, inherited) if match["appends"] else ""
        shell.assign(name, earlier + shell.text([Text(match["value"], quoted=False), *word.parts[1:]]))
        return name

    def _run_builtin(self, command: Sequence[Word]) -> bool:
        """False if it is a program."""
        name = command[0].literal
        builtins = {
            "cd": self._change_folder,
            "set": self._set_options,
            "unset": self._unset,
            "source": self._activate,
            ".": self._activate,
        }
        starts_program = name == "conda" and any(word.literal == "run" for word in command)
        if name in _BUILTINS and not starts_program:
            raise ShellError(f"{name} changes the shell itself, and Arbor runs commands without one; {_USE_A_SCRIPT}")
        if name in builtins:
            builtins[name](self._expand(command[1:]))
        return name in builtins

    def _change_folder(self, arguments: list[str]) -> None:
        if len(arguments) != 1 or arguments[0].startswith("-"):
            raise ShellError(f"cd is a shell builtin that takes one folder; use serve.cwd or, {_KEEP_LINE_BREAKS}")
        folder = self._shell.fill_in(arguments[0])
        if REFERENCE.search(folder):
            raise ShellError(f"cd {folder}: the variable's value is not known here; write the folder in serve.cwd")
        self._move_to(folder)
        self._shell.notes.append(f"cd {folder} is a shell builtin, and was taken as serve.cwd")

    def _move_to(self, folder: str) -> None:
        shell = self._shell
        self.cwd = os.path.normpath(Path(self.cwd or "", folder))
        if shell.folder:
            shell.folder = Path(os.path.normpath(shell.folder / folder))
            shell.variables["PWD"] = self._given["PWD"] = str(shell.folder)

    def _set_options(self, arguments: list[str]) -> None:
        if not all(map(_HARMLESS_SET_OPTION.fullmatch, arguments)):
            raise ShellError(f"set is understood only with -e, -u, -x and -o pipefail; {_KEEP_LINE_BREAKS}")
        self._shell.notes.append(f"set {' '.join(arguments)} was dropped: it matters only to a shell")

    def _unset(self, names: list[str]) -> None:
        for name in names:
            if name in self._shell.environment or not self._shell.is_local:
                raise ShellError(f"unset is a shell builtin; start the server's command with env -u {name}")
            self._shell.variables.pop(name, None)

    def _activate(self, arguments: list[str]) -> None:
        """What a Python environment's `activate` does is known. What any other file does is not."""
        shell = self._shell
        file = Path(shell.folder or self.cwd or "", shell.fill_in(arguments[0])) if len(arguments) == 1 else Path()
        root = file.parent.parent
        if file.parts[-2:] != ("bin", "activate") or not root.is_absolute():
            raise ShellError(
                f"source is a shell builtin, and only a venv's bin/activate is understood; {_USE_A_SCRIPT}"
            )
        if shell.is_local and not os.path.isfile(root / "pyvenv.cfg"):  # noqa: PTH113
            raise ShellError(f"source is a shell builtin, and {root} is not a Python venv; {_USE_A_SCRIPT}")
        shell.assign("VIRTUAL_ENV", str(root))
        shell.assign("PATH", f"{file.parent}:{shell.variables.get('PATH', reference('PATH'))}")
        self._exported |= {"VIRTUAL_ENV", "PATH"}
        shell.notes.append(f"source {file} was taken as PATH and VIRTUAL_ENV in serve.env")

    def _expand(self, words: Sequence[Word]) -> list[str]:
        return [text for word in words for text in self._shell.words(word)]


def _parameter_names(words: Sequence[Word]) -> set[str]:
    return {part.name for word in words for part in word.parts if isinstance(part, Parameter)}


def _program_name(words: Sequence[str]) -> str:
    """No more than that, since the rest may hold a secret."""
    return f"`{words[0].partition('=')[0]}`" if words else "an empty one"
