"""`arbor report`."""

import asyncio
from pathlib import Path

from arbor_cli import access
from arbor_cli.errors import BadInput
from arbor_cli.exports import writing
from arbor_cli.queries import choose, used_home
from arbor_cli.report import pages, sources
from arbor_cli.view import text

_STANDARD = ("-", "/dev/stdout")


def report(prefix: str | None, output: str, export: str | None, json: bool) -> None:
    if json and output in _STANDARD:
        raise BadInput("--json and -o - both need standard output; give -o a file, or leave --json out")
    source = _from_home(prefix) if export is None else sources.from_export(export)
    if not (campaign := source.state.id).startswith(prefix or ""):
        raise BadInput(f"{export} holds campaign {campaign}, not {prefix}; leave the ID out")
    file = None if output in _STANDARD else _target(output, campaign, export)
    _save(pages.whole(pages.campaign(source), source.state.spec.name), file)
    if json:
        text.print_json({"campaign": campaign, "file": file, "status": source.status})
    else:
        text.say(f"Wrote the report of campaign {campaign} ({source.status}) to {file or 'standard output'}.")


def _from_home(prefix: str | None) -> sources.Source:
    async def read() -> sources.Source:
        async with way.log(role=None) as log:
            return await sources.from_log(way, log, choose(log.states, prefix).id)

    with access.joined(used_home()) as way:
        return asyncio.run(read())


def _target(output: str, campaign: str, export: str | None) -> Path:
    path = Path(output).expanduser()
    if export and path.resolve() == Path(export).expanduser().resolve():
        raise BadInput(f"the report would replace the export {export}; give -o another file")
    return path / f"{campaign.replace('/', '_')}.html" if path.is_dir() or output.endswith("/") else path


def _save(page: str, file: Path | None) -> None:
    try:
        writing.save([page], file)
    except OSError as error:
        if file is None:
            raise
        raise BadInput(f"cannot write {file}: {error.strerror}; give -o another place") from None
