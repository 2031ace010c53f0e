"""`arbor replay` and `arbor audit`, which need nothing but the file."""

import re
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from arbor_cli.view import result, text
from arbor_cli.view.tree import branches
from arbor_eventstore.export import audit as auditing
from arbor_eventstore.export.audit import Audit
from arbor_eventstore.export.figures import Decision
from arbor_eventstore.export.reading import read
from arbor_eventstore.export.writing import cited
from arbor_schemas.errors import BadInput, Failed
from arbor_schemas.fingerprints import DIGITS, fingerprint
from arbor_schemas.protocol.fold import Ledger
from arbor_schemas.state import ROOT
from arbor_schemas.views.summary import node_rows

_EXIT_CODES = {"verified": 0, "failed": 1, "unfinished": 3}
_MOST_VOIDS = 20


def replay(file: str, at: int | None, json: bool) -> None:
    export = read(file)
    count = len(export.entries)
    if export.flaw and (at is None or at > count):
        raise Failed(f"{file}, {export.flaw}" + (f"; --at {count} replays the events before it" if count else ""))
    if at is not None and at > count:
        raise BadInput(f"{file} holds {count} events; give --at a number up to that")
    if at is None and export.shortfall:
        text.print_notice(f"Unfinished: {export.shortfall}.")
    ledger = _understood(file, export.ledger(at))
    nodes = node_rows(ledger.state) if ledger.state else []
    if json:
        text.print_json({"campaign": export.campaign, "nodes": nodes})
    else:
        text.print_styled(branches(nodes))


def audit(file: str, root: str | None, json: bool) -> int:
    """Returns the exit code."""
    pinned = None if root is None else expected(root)
    found = auditing.audit(read(file), pinned)
    _understood(file, found.ledger)
    if json:
        text.print_json(_values(found))
    else:
        text.print_lines(_report(found, pinned=pinned is not None))
    if json and found.verdict != "verified":  # a script's log should say why, too
        text.print_notice(f"arbor: {file}: {found.flaw or found.unfinished}")
    return _EXIT_CODES[found.verdict]


def _understood(file: str, ledger: Ledger) -> Ledger:
    later = next((reason for reason in ledger.voids.values() if reason.startswith("needs protocol")), None)
    if later and ledger.state is None:
        raise BadInput(f"{file} {later}; upgrade Arbor")
    return ledger


def expected(root: str) -> str:
    digits = re.sub(r"[\s:-]", "", root).lower()
    if re.fullmatch("[0-9a-f]{64}", digits):  # the key itself
        return fingerprint(digits)
    if not re.fullmatch(f"[0-9a-f]{{{DIGITS}}}", digits):
        raise BadInput(f"--root {root!r} is not a fingerprint; give the {DIGITS} hex digits that arbor export prints")
    return digits


def _values(found: Audit) -> dict[str, Any]:
    export = found.export
    return {
        "verdict": found.verdict,
        "line": found.flaw and found.flaw.line,
        "reason": found.flaw.reason if found.flaw else found.unfinished,
        "campaign": export.campaign or None,
        "root": found.root,
        "exporter": export.header and export.header.exporter.name,
        "events": len(export.entries),
        "artifacts": len(export.artifacts),
        "absent_artifacts": _absent(found),
        "decisions": [asdict(made) | {"gain": made.gain and made.gain.model_dump()} for made in found.decisions],
        "voids": [{"line": line, "reason": reason} for line, reason in _voids(found)],
    }


def _voids(found: Audit) -> list[tuple[int, str]]:
    return [(found.export.lines[position - 1], reason) for position, reason in sorted(found.ledger.voids.items())]


def _absent(found: Audit) -> list[str]:
    state = found.ledger.state
    return [digest for digest in cited(state) if digest not in found.export.artifacts] if state else []


def _report(found: Audit, pinned: bool) -> Iterator[str]:
    if found.root:
        yield f"Root key: {found.root}" + ("" if pinned else " (anyone can make a key: give --root the one you trust)")
    if found.flaw:
        yield f"FAILED at {found.flaw}."
        return
    yield from _contents(found)
    for made in found.decisions:
        yield _decided(made)
        yield from (f"  the Critic set trial {trial} aside: {reason}" for trial, reason in made.set_aside.items())
        if made.set_aside and made.ratio_of_all:
            yield f"  with every timed launch it would be {made.ratio_of_all:.2f}x"
    if found.ledger.state and found.decisions:
        yield from filter(None, [result.lighter_load(found.ledger.state)])
    if found.unfinished:
        yield f"UNFINISHED: {found.unfinished}. What is there is sound, but no result is verified."
    else:
        yield "Verified: every signature, enrolment, hash, vote and gain holds."


def _contents(found: Audit) -> Iterator[str]:
    export, voids = found.export, _voids(found)
    if export.header:
        yield f"Campaign {export.campaign}, exported by {export.header.exporter.name}"
    yield f"Artifacts: {len(export.artifacts)} verified, {len(_absent(found))} cited but not in the file"
    yield f"Events: {len(export.entries)}, of which {len(voids)} were void and changed nothing"
    yield from (f"  line {line}: {reason}" for line, reason in voids[:_MOST_VOIDS])
    if len(voids) > _MOST_VOIDS:
        yield f"  and {len(voids) - _MOST_VOIDS} more, which --json lists"


def _decided(made: Decision) -> str:
    figures = ["the original" if made.node == ROOT else f"#{made.node}"]
    figures += [str(made.gain)] if made.gain else []
    figures += [] if made.kl is None else [f"KL {made.kl:.3g}"]
    proposed, approved = (f"{vote.author} (event {vote.position})" for vote in (made.proposed, made.approved))
    return f"{made.kind.capitalize()}: {', '.join(figures)}; proposed by {proposed}, approved by {approved}"
