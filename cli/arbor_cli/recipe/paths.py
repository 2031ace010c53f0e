"""Which of a command's words name files."""

import os
import re
from collections.abc import Iterable, Iterator

from arbor_cli.recipe.arguments import Argument

_LOOKS_LIKE_A_PATH = re.compile(r"\.{0,2}/\S.*|\.{1,2}|[^\s:{]+\.(gguf|jinja|json|ya?ml|py|sh|pem|crt|key)")
_NAME_AND_PATH = re.compile(r"([\w.-]+=)?(.*)", re.DOTALL)  # as in `--lora-modules sql=/adapters/sql`
_NAMES_NO_FILE = (
    "--served-model-name", "--alias", "--root-path", "--api-prefix", "--fastapi-root-path", "--hf-file", "--api-key",
)  # fmt: skip


def is_path(text: str, cwd: str) -> bool:
    """By its looks as well, since the files may be on another host. `org/model` is a path only if it exists."""
    if _LOOKS_LIKE_A_PATH.fullmatch(text):
        return True
    is_number = not re.search("[A-Za-z]", text)
    return not is_number and os.path.exists(os.path.join(cwd, text))  # noqa: PTH110, PTH118 - pathlib raises on long text


def may_name_files(argument: Argument) -> bool:
    return argument.name not in _NAMES_NO_FILE


def values_of(arguments: Iterable[Argument]) -> Iterator[str]:
    """The texts that may be paths, also those within a JSON value."""
    for argument in filter(may_name_files, arguments):
        for value in argument.values:
            if value.startswith("{"):
                yield from re.findall(r':\s*"([^"\\]+)"', value)
            elif match := _NAME_AND_PATH.fullmatch(value):
                yield match[2]
