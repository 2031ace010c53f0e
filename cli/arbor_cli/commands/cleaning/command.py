"""Deletes what nothing needs, and says what went and what stays."""

from collections.abc import Iterator
from typing import TypedDict

from rich.filesize import decimal

from arbor_cli.commands.cleaning import disk, inventory
from arbor_cli.commands.cleaning.inventory import Item, Kind
from arbor_cli.commands.cleaning.needs import Needs
from arbor_cli.commands.outlines import Outline
from arbor_cli.commands.summaries import read_outlines
from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_cli.view import text, wording
from arbor_schemas.errors import Failed


class Row(TypedDict):
    path: str
    kind: Kind
    bytes: int
    reason: str  # that it is still there


class Report(TypedDict):
    dry_run: bool
    bytes: int
    deleted: list[Row]
    kept: list[Row]
    failed: list[Row]


def clean(dry_run: bool, json: bool) -> None:
    home = Home.locate()
    report = Report(dry_run=dry_run, bytes=0, deleted=[], kept=[], failed=[])
    if home.exists:
        needs = Needs(_outlines(home), home.is_running)
        for item in inventory.items(home.path, needs):
            _clear(item, report)
    else:
        text.print_notice(f"{home.path} is not a home of Arbor's; set ARBOR_HOME, and in a fleet ARBOR_CREDENTIALS.")
    if json:
        text.print_json(report)
    else:
        text.print_lines(_lines(report, home))
    if report["failed"]:
        raise Failed(f"could not delete {wording.count(len(report['failed']), 'item')}; mend that, and run it again")


def _outlines(home: Home) -> dict[str, Outline]:
    with Connector.open(home) as connector:
        return {outline.campaign: outline for outline in read_outlines(connector)}


def _clear(item: Item, report: Report) -> None:
    row = Row(path=str(item.paths[0]), kind=item.kind, bytes=sum(map(disk.usage, item.paths)), reason=item.reason)
    if item.reason:
        report["kept"].append(row)
        return
    try:
        for path in () if report["dry_run"] else item.paths:
            disk.delete(path)
    except OSError as error:
        row["reason"] = str(error)
        report["failed"].append(row)
    else:
        report["deleted"].append(row)
        report["bytes"] += row["bytes"]


def _lines(report: Report, home: Home) -> Iterator[str]:
    sections = {
        "Would delete:" if report["dry_run"] else "Deleted:": report["deleted"],
        "Kept:": report["kept"],
        "Could not delete:": report["failed"],
    }
    for heading, rows in sections.items():
        if rows:
            yield heading
        for row in rows:
            path = row["path"].removeprefix(f"{home.path}/")
            yield wording.with_reason(f"  {decimal(row['bytes']):>9}  {path}", row["reason"])
    if report["deleted"]:
        yield f"{'Would free' if report['dry_run'] else 'Freed'} {decimal(report['bytes'])} in {home.path}."
    elif not report["failed"]:
        yield f"There is nothing to free in {home.path}."
