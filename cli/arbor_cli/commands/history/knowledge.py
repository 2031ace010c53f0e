"""`arbor knowledge list`, `search`, `export` and `import`."""

import asyncio
import hashlib
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from arbor_cli.commands import output
from arbor_cli.commands.knowledge_base import load_knowledge
from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_cli.view import text, wording
from arbor_schemas.errors import BadInput
from arbor_schemas.events import KnowledgeImported
from arbor_schemas.lessons import Lesson
from arbor_schemas.settings import Settings, describe
from arbor_schemas.views.knowledge import Attempt, Experience, Knowledge
from arbor_schemas.views.summary import effect_ratios

_COLUMNS = ["campaign", "engine", "model", "hardware", "change", "finding", "effect", "reason"]


class Finding(NamedTuple):
    """The fields are keys of the JSON output."""

    change: str
    finding: str
    effect: str  # the ratio and its interval, in words
    ratio: float | None
    low: float | None
    high: float | None
    reason: str


def show(words: list[str], json: bool) -> None:
    """Prints the rows that contain all of `words`."""
    experiences = load_knowledge(Home.locate()).experiences
    rows = [row for experience in experiences for row in _rows(experience) if _contains_all(row, words)]
    if json:
        text.print_json(rows)
    elif rows:
        text.print_table(_COLUMNS, [[row[column] for column in _COLUMNS] for row in rows])
    elif words:
        text.print_notice("No lesson mentions all of those words.")
    else:
        text.print_notice("The knowledge base is empty. Each campaign adds to it.")


def _contains_all(row: dict[str, object], words: list[str]) -> bool:
    row_text = " ".join(str(value) for value in row.values()).lower()
    return all(word.lower() in row_text for word in words)


def _rows(experience: Experience) -> list[dict[str, object]]:
    """A campaign has lessons only once it has ended. Until then its attempts are shown."""
    if experience.lessons:
        findings = [_lesson_finding(lesson) for lesson in experience.lessons]
    else:
        findings = [_attempt_finding(attempt, experience.original) for attempt in experience.attempts]
    context = experience.context.model_dump(include={"engine", "model", "hardware"})
    return [{"campaign": experience.campaign, **context, **finding._asdict()} for finding in findings]


def _lesson_finding(lesson: Lesson) -> Finding:
    ratio, low, high = map(_rounded, effect_ratios(lesson).values())
    if ratio is None:
        effect = ""
    elif low:
        effect = lesson.effect_text
    else:
        effect = f"about {lesson.effect_text}, no interval"
    return Finding(describe({lesson.key: lesson.value}), lesson.kind, effect, ratio, low, high, lesson.reason)


def _attempt_finding(attempt: Attempt, original: Settings) -> Finding:
    change = {key: original.get(key, False) if value is None else value for key, value in attempt.change.items()}
    effect = f"about {attempt.ratio:.2f}x, screened only" if attempt.ratio else ""
    # A keep's own reason gives the gain of its whole path, which would be misread as this step's.
    reason = "on a path that was confirmed as a whole" if attempt.outcome == "kept" else attempt.reason
    return Finding(describe(change), attempt.outcome, effect, _rounded(attempt.ratio), None, None, reason)


def _rounded(ratio: float | None) -> float | None:
    return None if ratio is None else round(ratio, 3)


def export(destination: str, json: bool) -> None:
    output.check_stdout_is_free(destination, json)
    knowledge = load_knowledge(Home.locate())
    file = output.resolve_file(destination, "knowledge.json")
    output.save([knowledge.model_dump_json(indent=1)], file)
    campaigns = wording.count(len(knowledge.experiences), "campaign")
    _print_outcome(f"Wrote the knowledge of {campaigns} to {file or 'standard output'}.", knowledge, json)


def import_(file: Path, json: bool) -> None:
    knowledge = _read_file(file)
    with Connector.open(Home.locate().create()) as connector:
        asyncio.run(_append_import(connector, knowledge))
    campaigns = wording.count(len(knowledge.experiences), "campaign")
    _print_outcome(f"Imported the knowledge of {campaigns}.", knowledge, json)


async def _append_import(connector: Connector, knowledge: Knowledge) -> None:
    data = knowledge.model_dump_json().encode()
    name = f"import-{hashlib.sha256(data).hexdigest()[:16]}"  # so that importing a file again changes nothing
    async with connector.log("operator", name) as log:
        digest = await log.artifacts.put(data)  # even for a file imported before, whose copy may have been lost
        if name not in log.ledgers:
            await log.append(name, KnowledgeImported(root_key=log.author.identity.root_key, artifact=digest))


def _read_file(file: Path) -> Knowledge:
    try:
        return Knowledge.model_validate_json(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadInput(f"{file} cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise BadInput(f"{file} is not UTF-8 text; give a file from arbor knowledge export") from None
    except ValidationError as error:
        details = error.errors()[0]
        field = ".".join(map(str, details["loc"]))
        problem = f"{field}: {details['msg']}" if field else details["msg"]
        raise BadInput(f"{file}: {problem}; give a file from this release's arbor knowledge export") from None


def _print_outcome(message: str, knowledge: Knowledge, json: bool) -> None:
    if json:
        text.print_json({"campaigns": [experience.campaign for experience in knowledge.experiences]})
    else:
        text.print_notice(message)
