"""The half of playbooks.py that runs in the engine's Python. It replaces the cases in a file with their errors."""

import importlib
import io
import json
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any
from unittest.mock import patch

Check = Callable[[list[str], dict[str, str]], None]


def vllm() -> Check:
    """As `vllm serve` does before it starts its engine, but for the checks that need the device."""
    envs, platform = _import("vllm:envs"), _import("vllm.platforms:current_platform")
    serve = _import("vllm.entrypoints.cli.serve:ServeSubcommand")()
    engine_arguments = _import("vllm.engine.arg_utils:AsyncEngineArgs")
    parser = _import("vllm.utils.argparse_utils:FlexibleArgumentParser")()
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
    """Its parser alone: the rest of its validation asks the device."""
    envs, parse = _import("sglang.srt.environ:envs"), _import("sglang.srt.server_args:prepare_server_args")

    def check(words: list[str], env: dict[str, str]) -> None:
        for name in (name for name in env if name.startswith("SGLANG_")):
            getattr(envs, name).get()
        parse(words)

    return check


def _import(name: str) -> Any:
    module, _, attribute = name.partition(":")
    return getattr(importlib.import_module(module), attribute)


def _error(check: Check, case: list[str]) -> str:
    split = case.index("--")
    env = dict(assignment.split("=", 1) for assignment in case[split + 1 :])
    try:
        with patch.dict(os.environ, env), redirect_stderr(io.StringIO()) as printed:
            check(case[:split], env)
    except SystemExit:
        return printed.getvalue().strip().rpartition("\n")[2][:400] or "it exited"
    except Exception as error:
        return " ".join(repr(error).split())[:400]
    return ""


if __name__ == "__main__":
    checker, file = {"vllm": vllm, "sglang": sglang}[sys.argv[1]](), Path(sys.argv[2])
    file.write_text(json.dumps([_error(checker, case) for case in json.loads(file.read_text())]))
