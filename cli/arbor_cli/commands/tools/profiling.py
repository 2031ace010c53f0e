"""`arbor profile`: the bottlenecks in a trace."""

from pathlib import Path

from arbor_cli.view import text
from arbor_profiler.profiling import traces
from arbor_schemas.errors import BadInput
from arbor_schemas.profiles import Profile

_MAX_KERNELS_SHOWN = 15
_MAX_NAME_LENGTH = 80


def show(file: Path, json: bool) -> None:
    try:
        profile = traces.read(file)
    except traces.BadTrace as error:
        raise BadInput(f"{file}: {error}") from error
    if json:
        text.print_json(profile.model_dump(exclude={"phases"}))
    else:
        _print_tables(profile)


def _print_tables(profile: Profile) -> None:
    text.print_lines([f"{profile.source}: {profile.total_us / 1000:,.3f} ms in {len(profile.kernels)} kernels", ""])
    text.print_table(["share", "category"], [[f"{share:6.1%}", name] for name, share in profile.categories.items()])
    text.print_lines([""])
    kernels = profile.truncated(_MAX_KERNELS_SHOWN, _MAX_NAME_LENGTH).kernels
    rows = [
        [f"{kernel.share:6.1%}", f"{kernel.total_us / 1000:,.3f}", kernel.count, kernel.category, kernel.name]
        for kernel in kernels
    ]
    text.print_table(["share", "ms", "count", "category", "kernel"], rows)
    not_shown = len(profile.kernels) - _MAX_KERNELS_SHOWN
    if not_shown > 0:
        text.print_lines([f"and {not_shown} more; --json lists them all, under their full names"])
    if profile.note:
        text.print_lines(["", profile.note])
