"""`arbor report`."""

import asyncio
from pathlib import Path

from arbor_cli.commands import output
from arbor_cli.commands.selection import existing_home, find_campaign
from arbor_cli.connection import Connector
from arbor_cli.report import markdown, pages, sources
from arbor_cli.view import text
from arbor_schemas.errors import BadInput

_MARKDOWN_SUFFIXES = (".md", ".markdown")


def report(prefix: str | None, destination: str, export: str | None, json: bool, format: str | None = None) -> None:
    output.check_stdout_is_free(destination, json)
    source = _from_home(prefix) if export is None else sources.from_export(export)
    campaign = source.state.id
    if export and prefix != source.state.spec.name and not campaign.startswith(prefix or ""):
        raise BadInput(f"{export} contains campaign {campaign}, not {prefix}; leave the ID out")
    file = output.resolve_file(destination, f"{campaign}.md" if format == "markdown" else f"{campaign}.html")
    if export and file and file.resolve() == Path(export).expanduser().resolve():
        raise BadInput(f"the report would replace the export {export}; give -o another file")
    if format is None:
        format = "markdown" if file and file.suffix.lower() in _MARKDOWN_SUFFIXES else "html"
    output.save([markdown.document(source) if format == "markdown" else _page(source)], file)
    if json:
        text.print_json({"campaign": campaign, "file": file, "format": format, "status": source.status})
    else:
        text.print_notice(f"Wrote the report of campaign {campaign} ({source.status}) to {file or 'standard output'}.")


def _page(source: sources.Source) -> str:
    return pages.full_page(pages.campaign_sections(source), title=source.state.spec.name)


def _from_home(prefix: str | None) -> sources.Source:
    async def read() -> sources.Source:
        campaign = await find_campaign(connector, prefix)
        async with connector.log(role=None, campaign=campaign) as log:
            connector.home.refuse_if_events_were_lost(log.states[campaign])
            return await sources.from_log(connector, log, campaign)

    with Connector.open(existing_home()) as connector:
        return asyncio.run(read())
