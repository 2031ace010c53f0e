"""`serve.source`: the source tree that Arbor builds and patches a copy of."""

import os
from pathlib import Path

from arbor_cli.campaign_file.commands import split_leading_variables
from arbor_cli.campaign_file.host import existing_path
from arbor_cli.campaign_file.problems import Problem
from arbor_schemas.build_commands import SOURCE
from arbor_schemas.spec import Serve


def resolve_source(serve: Serve, folder: Path) -> Serve:
    """Checks `source`, and makes it and `readable` absolute, starting from `folder`."""
    if serve.source is None:
        if any(SOURCE in text for text in (*serve.command, *serve.env.values())):
            raise Problem("serve.command", "contains {source}; give the path of that tree in serve.source")
        return serve
    if serve.stop:
        raise Problem("serve.source", "cannot be used with serve.stop: a container would not run the patched copy")
    source = Path(existing_path(serve.source, folder, "serve.source", "folder")).resolve()
    _check_microbench_is_outside(serve, source)
    readable = tuple(str(folder / Path(path).expanduser()) for path in serve.readable)
    return serve.model_copy(update={"source": str(source), "readable": readable})


def _check_microbench_is_outside(serve: Serve, source: Path) -> None:
    _, words = split_leading_variables(serve.microbench or ())
    for index, word in enumerate(words):
        path = Path(os.path.realpath(Path(serve.cwd, word.replace(SOURCE, str(source)))))
        is_program = index == 0 and "/" in word
        # A shared library is what the microbenchmark measures, so that may be inside.
        is_script = os.path.isfile(path) and ".so" not in path.name  # noqa: PTH113
        if (is_program or is_script) and path.is_relative_to(source):
            raise Problem("serve.microbench", f"{word} is in serve.source, where a patch could alter it; move it out")
