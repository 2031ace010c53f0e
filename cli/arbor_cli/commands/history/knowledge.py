"""The knowledge base, as the operator sees it: every campaign in the log, and whatever was imported into it."""

import asyncio
import hashlib
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from arbor_cli.commands import output
from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_cli.view import text
from arbor_eventstore.log import Log
from arbor_schemas.errors import BadInput
from arbor_schemas.events import KnowledgeImported
from arbor_schemas.lessons import Lesson
from arbor_schemas.settings import Settings, describe
from arbor_schemas.views.knowledge import Attempt, Experience, Knowledge, experience
from arbor_schemas.views.summary import ratios

_COLUMNS = ["campaign", "engine", "model", "hardware", "change", "finding", "effect", "reason"]


class Finding(NamedTuple):
    change: str
    finding: str
    effect: str  # the next three, in words
    ratio: float | None
    low: float | None
    high: float | None
    reason: str


async def gather(log: Log) -> Knowledge:
    """Oldest first. Of two accounts of a campaign, the later import wins, and this log's own wins over both."""
    known: dict[str, Experience] = {}
    for ledger in list(log.ledgers.values()):
        if ledger.imported and ledger.imported.root_key == log.author.identity.root_key:
            imported = Knowledge.model_validate_json(await log.artifacts.get(ledger.imported.artifact))
            known |= {entry.campaign: entry for entry in imported.experiences}
    known |= {state.id: entry for state in log.states.values() if (entry := experience(state))}
    return Knowledge(format=1, experiences=tuple(known.values()))


def stored(home: Home) -> Knowledge:
    async def read(connector: Connector) -> Knowledge:
        async with connector.log(None) as log:
            return await gather(log)

    if not home.exists:
        return Knowledge(format=1, experiences=())
    with Connector.open(home) as connector:
        return asyncio.run(read(connector))


def show(words: list[str], json: bool) -> None:
    """The rows that hold every one of the words."""
    rows = [row for entry in stored(Home.locate()).experiences for row in _rows(entry)]
    rows = [row for row in rows if all(word.lower() in " ".join(map(str, row.values())).lower() for word in words)]
    if json:
        text.print_json(rows)
    elif rows:
        text.print_table(_COLUMNS, [[row[column] for column in _COLUMNS] for row in rows])
    else:
        text.print_notice("Nothing known matches." if words else "Nothing is known yet: each campaign adds to it.")


def _rows(entry: Experience) -> list[dict[str, object]]:
    """Its lessons; until it has closed, its attempts."""
    where = {"campaign": entry.campaign, **entry.context.model_dump(include={"engine", "model", "hardware"})}
    findings = [_learned(lesson) for lesson in entry.lessons] or [_tried(x, entry.original) for x in entry.attempts]
    return [where | finding._asdict() for finding in findings]


def _learned(lesson: Lesson) -> Finding:
    ratio, low, high = (figure and round(figure, 3) for figure in ratios(lesson).values())
    effect = "" if ratio is None else lesson.figure if low else f"about {lesson.figure}, no interval"
    return Finding(describe({lesson.key: lesson.value}), lesson.kind, effect, ratio, low, high, lesson.reason)


def _tried(attempt: Attempt, original: Settings) -> Finding:
    """A step in the tree. The gain in a keep's reason is that of the whole path, so it is left out."""
    change = {key: original.get(key, False) if value is None else value for key, value in attempt.change.items()}
    ratio = attempt.ratio and round(attempt.ratio, 3)
    effect = f"about {attempt.ratio:.2f}x, screened only" if attempt.ratio else ""
    reason = "on a path that was confirmed as a whole" if attempt.outcome == "kept" else attempt.reason
    return Finding(describe(change), attempt.outcome, effect, ratio, None, None, reason)


def export(to: str, json: bool) -> None:
    output.check(to, json)
    knowledge, file = stored(Home.locate()), output.target(to, "knowledge.json")
    output.save([knowledge.model_dump_json(indent=1)], file)
    _tell(f"Wrote what {len(knowledge.experiences)} campaigns learned to {file or 'standard output'}", knowledge, json)


def import_(file: Path, json: bool) -> None:
    knowledge = _read(file)
    data = knowledge.model_dump_json().encode()
    name = f"import-{hashlib.sha256(data).hexdigest()[:16]}"

    async def write(connector: Connector) -> None:
        async with connector.log("operator", name) as log:
            if name not in log.ledgers:
                root_key = log.author.identity.root_key
                await log.append(name, KnowledgeImported(root_key=root_key, artifact=await log.artifacts.put(data)))

    with Connector.open(Home.locate().create()) as connector:
        asyncio.run(write(connector))
    _tell(f"Imported what {len(knowledge.experiences)} campaigns learned", knowledge, json)


def _read(file: Path) -> Knowledge:
    try:
        return Knowledge.model_validate_json(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadInput(f"{file} cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise BadInput(f"{file} is not UTF-8 text; give a file from arbor knowledge export") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"{part}: " for part in [".".join(map(str, first["loc"]))] if part)
        raise BadInput(
            f"{file}: {place}{first['msg']}; give a file from this release's arbor knowledge export"
        ) from None


def _tell(line: str, knowledge: Knowledge, json: bool) -> None:
    if json:
        text.print_json({"campaigns": [entry.campaign for entry in knowledge.experiences]})
    else:
        text.print_notice(line)
