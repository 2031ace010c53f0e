"""The half of playbooks.py that runs in the engine's Python. It replaces the cases in a file with their errors."""

import io
import json
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stderr
from pathlib import Path
from pkgutil import resolve_name
from unittest.mock import patch

Check = Callable[[list[str], dict[str, str]], None]


def vllm() -> Check:
    """The checks that `vllm serve` makes before it starts its engine, except those that need the device."""
    envs = resolve_name("vllm:envs")
    platform = resolve_name("vllm.platforms:current_platform")
    serve = resolve_name("vllm.entrypoints.cli.serve:ServeSubcommand")()
    engine_arguments = resolve_name("vllm.engine.arg_utils:AsyncEngineArgs")
    parser = resolve_name("vllm.utils.argparse_utils:FlexibleArgumentParser")()
    serve.subparser_init(parser.add_subparsers(dest="subparser"))
    patch.object(type(platform), "check_and_update_config").start()  # the CPU's, which would undo GPU settings

    def check(words: list[str], env: dict[str, str]) -> None:
        for name in (name for name in env if name.startswith("VLLM_")):
            envs.environment_variables[name]()  # raises for an unknown name, or a value outside its choices
        arguments = parser.parse_args(["serve", *words])
        arguments.model = arguments.model_tag
        serve.validate(arguments)
        engine_arguments.from_cli_args(arguments).create_engine_config()

    return check


def sglang() -> Check:
    """SGLang's parser alone: the rest of its validation needs the device."""
    envs = resolve_name("sglang.srt.environ:envs")
    parse = resolve_name("sglang.srt.server_args:prepare_server_args")

    def check(words: list[str], env: dict[str, str]) -> None:
        for name in (name for name in env if name.startswith("SGLANG_")):
            getattr(envs, name).get()
        parse(words)

    return check


def _error(check: Check, case: list[str]) -> str:
    split = case.index("--")
    env = dict(assignment.split("=", 1) for assignment in case[split + 1 :])
    try:
        with patch.dict(os.environ, env), redirect_stderr(io.StringIO()) as printed:
            check(case[:split], env)
    except SystemExit:
        return printed.getvalue().strip().rpartition("\n")[2][:400] or "the parser exited"
    except Exception as error:
        return " ".join(repr(error).split())[:400]
    return ""


if __name__ == "__main__":
    checker = {"vllm": vllm, "sglang": sglang}[sys.argv[1]]()
    file = Path(sys.argv[2])
    errors = [_error(checker, case) for case in json.loads(file.read_text())]
    file.write_text(json.dumps(errors))
