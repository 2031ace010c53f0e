"""`arbor profile`: the bottlenecks in a trace."""

from pathlib import Path

from arbor_cli.view import text
from arbor_profiler.profiling import traces
from arbor_schemas.errors import BadInput
from arbor_schemas.profiles import Profile

_SHOWN, _WIDTH = 15, 80  # kernels, and characters of their names


def show(file: Path, json: bool) -> None:
    try:
        profile = traces.read(file)
    except traces.BadTrace as error:
        raise BadInput(f"{file}: {error}") from error
    if json:
        text.print_json(profile.model_dump(exclude={"phases"}))
    else:
        _describe(profile)


def _describe(profile: Profile) -> None:
    text.print_lines([f"{profile.source}: {profile.total_us / 1000:,.3f} ms in {len(profile.kernels)} kernels", ""])
    text.print_table(["share", "category"], [[f"{share:6.1%}", name] for name, share in profile.categories.items()])
    text.print_lines([""])
    kernels = profile.brief(_SHOWN, _WIDTH).kernels
    rows = [[f"{k.share:6.1%}", f"{k.total_us / 1000:,.3f}", k.count, k.category, k.name] for k in kernels]
    text.print_table(["share", "ms", "count", "category", "kernel"], rows)
    if len(profile.kernels) > _SHOWN:
        text.print_lines([f"and {len(profile.kernels) - _SHOWN} more; --json lists them all, under their full names"])
    if profile.note:
        text.print_lines(["", profile.note])
