"""`arbor report`."""

import asyncio
from pathlib import Path

from arbor_cli.commands import output
from arbor_cli.commands.history.queries import choose, used_home
from arbor_cli.connection import Connector
from arbor_cli.report import pages, sources
from arbor_cli.view import text
from arbor_schemas.errors import BadInput


def report(prefix: str | None, to: str, export: str | None, json: bool) -> None:
    output.check(to, json)
    source = _from_home(prefix) if export is None else sources.from_export(export)
    if not (campaign := source.state.id).startswith(prefix or ""):
        raise BadInput(f"{export} holds campaign {campaign}, not {prefix}; leave the ID out")
    file = output.target(to, f"{campaign}.html")
    if export and file and file.resolve() == Path(export).expanduser().resolve():
        raise BadInput(f"the report would replace the export {export}; give -o another file")
    output.save([pages.whole(pages.campaign(source), source.state.spec.name)], file)
    if json:
        text.print_json({"campaign": campaign, "file": file, "status": source.status})
    else:
        text.print_notice(f"Wrote the report of campaign {campaign} ({source.status}) to {file or 'standard output'}.")


def _from_home(prefix: str | None) -> sources.Source:
    async def read() -> sources.Source:
        async with connector.log(role=None) as log:
            return await sources.from_log(connector, log, choose(log.states, prefix).id)

    with Connector.open(used_home()) as connector:
        return asyncio.run(read())
