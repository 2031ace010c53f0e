"""Checks that this machine has what a campaign needs: variables, files and programs."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from arbor_cli.campaign_file.commands import flag_value, split_leading_variables
from arbor_cli.campaign_file.problems import Problem
from arbor_cli.campaign_file.secrets import process_texts
from arbor_schemas.build_commands import SOURCE
from arbor_schemas.secrets import REFERENCE, is_secret
from arbor_schemas.spec import Serve, Spec

_LLAMA_SERVER = "llama-server"
# These run the server in another file system, so its paths cannot be checked here.
_REMOTE_LAUNCHERS = {"docker", "podman", "nerdctl", "apptainer", "singularity", "kubectl", "ssh"}
_DOWNLOAD_FLAGS = ("-mu", "--model-url", "-hf", "-hfr", "--hf-repo")  # with these, -m says where the model is saved


def check_variables_are_set(spec: Spec, own_secrets: Mapping[str, str]) -> None:
    for path, flag_or_variable, text in process_texts(spec):
        for name in REFERENCE.findall(text):
            if name not in os.environ and name not in own_secrets:
                subject = _describe_variable(name, flag_or_variable, text)
                raise Problem(path, f"{subject} is not set; export it, or write \\$ for a dollar sign")


def _describe_variable(name: str, flag_or_variable: str, text: str) -> str:
    """In a password that contains a dollar sign, the "name" is part of the password and must not be shown."""
    reference = "${" + name + "}"
    key, _, value = text.partition("=")
    is_whole_value = reference in (text, value)
    in_secret = is_secret(flag_or_variable, text) or is_secret(key, value)
    return "a variable in it" if in_secret and not is_whole_value else reference


def existing_path(path: str, folder: Path, field: str, kind: str = "file") -> str:
    """`path` made absolute, starting from `folder`."""
    # os.path answers False where pathlib raises, as for a name that is too long.
    absolute = os.path.abspath(folder / os.path.expanduser(path))  # noqa: PTH100, PTH111
    exists = os.path.isdir if kind == "folder" else os.path.isfile
    if not exists(absolute):
        raise Problem(field, f"there is no {kind} {absolute}; correct the path (a relative one starts at {folder})")
    return absolute


def check_installed(spec: Spec) -> None:
    serve = spec.serve
    if serve.source and not shutil.which("git"):
        raise Problem("serve.source", "needs git to apply patches; install it")
    will_be_fetched = serve.command[0] == _LLAMA_SERVER
    will_be_built = SOURCE in serve.command[0]
    if not will_be_fetched and not will_be_built:
        _check_program([word for word in serve.command if word != "{env}"], serve, "serve.command")
    helper_commands = {
        "serve.stop": serve.stop,
        "serve.profile": serve.profile,
        "goal.accuracy.command": spec.goal.accuracy.command,
    }
    for field, command in helper_commands.items():
        if command:
            _check_program(command, serve, field)
    if serve.engine == "llama.cpp":
        _check_model_file(serve)


def _check_program(command: Sequence[str], serve: Serve, field: str) -> None:
    variables, words = split_leading_variables(command)
    program = _fill_in_variables(words[0])
    if "/" in program:
        path = existing_path(program, Path(serve.cwd), field)
        if not os.access(path, os.X_OK):
            raise Problem(field, f"{path} is not executable; run chmod +x on it, or put its interpreter first")
    elif not shutil.which(program, path=_search_path({**serve.env, **variables}, serve.cwd)):
        is_in_cwd = program and os.access(Path(serve.cwd, program), os.F_OK)
        advice = f"write ./{program} for the one in {serve.cwd}" if is_in_cwd else "install it, or give its path"
        raise Problem(field, f"the program {words[0]!r} is not on PATH; {advice}")


def _search_path(env: Mapping[str, str], cwd: str) -> str:
    folders = _fill_in_variables(env["PATH"]).split(os.pathsep) if "PATH" in env else os.get_exec_path()
    return os.pathsep.join(str(Path(cwd, folder)) for folder in folders)


def _check_model_file(serve: Serve) -> None:
    names = [Path(word).name for word in serve.command]
    start = next((index for index, name in enumerate(names) if name.startswith(_LLAMA_SERVER)), None)
    if start is None:  # a wrapper script may run the server anywhere
        return
    server_words = serve.command[start:]
    if _REMOTE_LAUNCHERS.intersection(names[:start]) or flag_value(server_words, *_DOWNLOAD_FLAGS):
        return
    model = flag_value(server_words, "-m", "--model")
    if model is not None and SOURCE not in model:
        existing_path(_fill_in_variables(model), Path(serve.cwd), "serve.command", "model file")


def _fill_in_variables(text: str) -> str:
    """Replaces each ${NAME} from the environment. A secret keeps its ${NAME}, since messages show the result."""

    def replacement(reference: re.Match[str]) -> str:
        name = reference[1]
        return reference[0] if is_secret(name) else os.getenv(name, reference[0])

    return REFERENCE.sub(replacement, text)
