"""`serve.command`, from what was pasted to the server's words, variables and folder."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from arbor_cli.campaign_file import commands
from arbor_cli.campaign_file.shell import script
from arbor_cli.campaign_file.shell.expansion import Shell
from arbor_cli.campaign_file.shell.script import Script
from arbor_cli.campaign_file.shell.tokens import ShellError

_TERMINAL_OPTION = re.compile(r"-[ditqP]*t[ditqP]*|--tty(=true)?")


def resolve(command: object, shell: Shell, env: Mapping[str, object]) -> Script:
    """`env` is `serve.env`. What was dropped or expanded is added to the shell's notes."""
    if isinstance(command, str):
        resolved = script.resolve(command, shell)
    else:
        resolved = Script(script.without_prefixes(commands.split(command), shell.notes), {})
    variables, words = commands.split_leading_variables(resolved.words)
    resolved = Script(script.without_prefixes(words, shell.notes), resolved.env | variables, resolved.cwd)
    resolved = _out_of_quotes(resolved, shell, env)
    return replace(resolved, words=_without_terminal(resolved.words, shell.notes))


def _out_of_quotes(outer: Script, shell: Shell, env: Mapping[str, object]) -> Script:
    """The command inside `bash -c "..."`. One that was written for Arbor, or needs its shell, is left to that shell."""
    from arbor_profiler.command import wrappers

    if wrappers.script_index(outer.words) != 2 or len(outer.words) != 3 or "l" in outer.words[1]:
        return outer
    text = outer.words[2]
    if wrappers.ARGS in text or wrappers.ENV in text or ("{port}" in text and "$" in text):
        return outer
    inherited = {name: value for name, value in env.items() if isinstance(value, str)} | outer.env
    inner_shell = Shell(shell.environment, shell.folder, shell.is_local, inherited, secrets=dict(shell.secrets))
    try:
        inner = resolve(text, inner_shell, env)
    except ShellError as error:
        shell.notes.append(f"the quoted script is left to {outer.words[0]}, since it {_first_clause(error)}")
        return outer
    shell.secrets |= inner_shell.secrets
    shell.notes += [f"{outer.words[0]} {outer.words[1]} was dropped, and its script is the command", *inner_shell.notes]
    folders = [folder for folder in (outer.cwd, inner.cwd) if folder]
    return Script(inner.words, outer.env | inner.env, os.path.normpath(Path(*folders)) if folders else None)


def _first_clause(error: ShellError) -> str:
    return f"cannot be followed ({str(error).partition(';')[0]})"


def _without_terminal(words: Sequence[str], notes: list[str]) -> list[str]:
    """A container's client refuses `-it` when it has no terminal, as in a trial."""
    from arbor_profiler.command import wrappers

    options = wrappers.container_options(words)
    kept = []
    for index, word in enumerate(words):
        if index not in options or not _TERMINAL_OPTION.fullmatch(word):
            kept.append(word)
            continue
        others = "" if word.startswith("--") else re.sub("[-it]", "", word)
        kept += [f"-{others}"] if others else []
        notes.append(f"the container's {'-t' if others else word} was dropped: a trial has no terminal")
    return kept
