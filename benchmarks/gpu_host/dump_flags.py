"""Writes an engine's flags and variables to tests/gpu_host/facts, without any of its prose.

Run it with the engine's own Python: `python benchmarks/gpu_host/dump_flags.py vllm|sglang`.
"""

import argparse
import re
import sys
from importlib.util import find_spec
from pathlib import Path

FACTS = Path(__file__).parents[2] / "tests/gpu_host/facts"
VARIABLES_FILES = {"vllm": "envs.py", "sglang": "srt/environ.py"}
MAX_DEFAULT_LENGTH = 40  # longer ones are whole configuration objects


def real_parser(engine):
    if engine == "vllm":
        from vllm.entrypoints.cli.serve import make_arg_parser
        from vllm.utils.argparse_utils import FlexibleArgumentParser

        return make_arg_parser(FlexibleArgumentParser())
    from sglang.srt.server_args import ServerArgs

    parser = argparse.ArgumentParser()
    ServerArgs.add_cli_args(parser)
    return parser


def accepts(action, text):
    try:
        action.type(text)
    except Exception:
        return False
    return True


def kind_of(action):
    name = type(action).__name__
    if name == "DeprecatedAction":
        return "removed" if action.help == argparse.SUPPRESS else "ignored"
    if isinstance(action, argparse.BooleanOptionalAction):
        return "toggle"
    if action.nargs == 0:
        return "switch"
    if action.type is None or accepts(action, "word"):
        return "str"
    for kind, example in (("json", "{}"), ("size", "1k"), ("float", "0.5"), ("int", "7")):
        if accepts(action, example):
            return kind
    return "str"


def row_of(action):
    default = str(action.default)
    is_plain = action.default is not None and len(default) <= MAX_DEFAULT_LENGTH
    fields = (
        " ".join(action.option_strings),
        kind_of(action),
        default if is_plain else "",
        str(action.nargs or ""),
        ",".join(map(str, action.choices or ())),
        str(action.metavar or ""),
    )
    return "|".join(fields).rstrip("|")


def main(engine):
    lines = ["# names|kind|default|nargs|choices|metavar"]
    for group in real_parser(engine)._action_groups:
        actions = [action for action in group._group_actions if action.option_strings and action.dest != "help"]
        if actions:
            lines += [f"[{group.title}]", *map(row_of, actions)]
    (FACTS / f"{engine}-flags.txt").write_text("\n".join(lines) + "\n")
    source = Path(find_spec(engine).origin).parent / VARIABLES_FILES[engine]
    variables = set(re.findall(rf"\b{engine.upper()}_[A-Z0-9_]+", source.read_text()))
    (FACTS / f"{engine}-variables.txt").write_text("\n".join(sorted(variables)) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
