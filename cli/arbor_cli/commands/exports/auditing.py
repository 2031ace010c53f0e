"""`arbor replay` and `arbor audit`, which need nothing but the file."""

import re
from collections.abc import Iterator
from dataclasses import asdict
from operator import itemgetter
from typing import Any

from arbor_cli.view import headline, measuring, notices, text
from arbor_cli.view.tree import tree_lines
from arbor_eventstore.export import audit as auditing
from arbor_eventstore.export.audit import Audit
from arbor_eventstore.export.figures import Decision
from arbor_eventstore.export.reading import read
from arbor_eventstore.export.writing import cited_artifacts
from arbor_schemas.errors import BadInput, Failed
from arbor_schemas.members import FINGERPRINT_DIGITS, fingerprint
from arbor_schemas.protocol.fold import Ledger
from arbor_schemas.state import ROOT, State, Steering
from arbor_schemas.views.answer import device_change
from arbor_schemas.views.summary import best_node, node_rows, ratios_mislead

_EXIT_CODES = {"verified": 0, "failed": 1, "unfinished": 3}
_MAX_VOIDS_SHOWN = 20


def replay(file: str, at: int | None, json: bool) -> None:
    export = read(file)
    count = len(export.entries)
    if export.flaw and (at is None or at > count):
        remedy = f"; --at {count} replays the events before it" if count else ""
        raise Failed(f"{file}, {export.flaw}{remedy}")
    if at is not None and at > count:
        raise BadInput(f"{file} holds {count} events; give --at a number up to that")
    if at is None and export.truncation:
        text.print_notice(f"Unfinished: {export.truncation}.")
    ledger = export.ledger(at)
    _require_supported_protocol(file, ledger)
    nodes = node_rows(ledger.state) if ledger.state else []
    if json:
        text.print_json({"campaign": export.campaign, "nodes": nodes})
    else:
        text.print_styled(tree_lines(nodes))


def audit(file: str, root: str | None, json: bool) -> int:
    """Returns the exit code."""
    pinned = None if root is None else parse_fingerprint(root)
    found = auditing.audit(read(file), pinned)
    _require_supported_protocol(file, found.ledger)
    if json:
        text.print_json(_as_json(found))
    else:
        text.print_lines(_report(found, pinned=pinned is not None))
    if json and found.verdict != "verified":  # a script's log should say why, too
        text.print_notice(f"arbor: {file}: {found.flaw or found.unfinished}")
    return _EXIT_CODES[found.verdict]


def _require_supported_protocol(file: str, ledger: Ledger) -> None:
    if ledger.state is None and ledger.unsupported_protocol is not None:
        raise BadInput(f"{file} needs protocol {ledger.unsupported_protocol}; upgrade Arbor")


def parse_fingerprint(root: str) -> str:
    """The fingerprint that `--root` gives, either as it is or as the whole key."""
    digits = re.sub(r"[\s:-]", "", root).lower()
    if re.fullmatch("[0-9a-f]{64}", digits):
        return fingerprint(digits)
    if not re.fullmatch(f"[0-9a-f]{{{FINGERPRINT_DIGITS}}}", digits):
        raise BadInput(
            f"--root {root!r} is not a fingerprint; give the {FINGERPRINT_DIGITS} hex digits that arbor export prints"
        )
    return digits


def _as_json(found: Audit) -> dict[str, Any]:
    export = found.export
    return {
        "verdict": found.verdict,
        "line": found.flaw.line if found.flaw else None,
        "reason": found.flaw.reason if found.flaw else found.unfinished,
        "campaign": export.campaign or None,
        "root": found.root,
        "exporter": export.header.exporter.name if export.header else None,
        "events": len(export.entries),
        "artifacts": len(export.artifacts),
        "unchecked_trials": found.unchecked_trials,
        "absent_artifacts": _absent_artifacts(found),
        "decisions": [_decision_as_json(decision) for decision in found.decisions],
        "steerings": [_steering_as_json(steering, author) for steering, author in found.steerings],
        "voids": [{"line": line, "reason": reason} for line, reason in _void_lines(found)],
    }


def _decision_as_json(decision: Decision) -> dict[str, Any]:
    return asdict(decision) | {"gain": decision.gain.model_dump() if decision.gain else None}


def _steering_as_json(steering: Steering, author: str) -> dict[str, Any]:
    return {"position": steering.position, "author": author, **steering.event.model_dump(exclude={"revoked"})}


def _void_lines(found: Audit) -> list[tuple[int, str]]:
    """The line of each void event in the file, and why the event is void."""
    return [(found.export.lines[position - 1], reason) for position, reason in sorted(found.ledger.voids.items())]


def _absent_artifacts(found: Audit) -> list[str]:
    state = found.ledger.state
    return [digest for digest in cited_artifacts(state) if digest not in found.export.artifacts] if state else []


def _report(found: Audit, pinned: bool) -> Iterator[str]:
    if found.root:
        warning = "" if pinned else " (not checked: pass the fingerprint that you trust as --root)"
        yield f"Root key: {found.root}{warning}"
    if found.flaw:
        yield f"FAILED at {found.flaw}."
        return
    yield from _contents(found)
    yield from _timeline(found)
    if found.ledger.state and found.decisions:
        state = found.ledger.state
        change = device_change(state, best_node(state))
        if ratios_mislead(state):
            yield "These ratios are of the search's scores, not of capacities: a launch of the original had none."
        yield from headline.limit_lines(state)
        yield from filter(None, [notices.device_change_notice(change), *notices.workload_notices(state)])
    if found.unfinished:
        yield f"UNFINISHED: {found.unfinished}. The events in the file are valid, but there is no answer to verify."
    else:
        yield "Verified: every signature, certificate, hash, vote and gain is valid."


def _timeline(found: Audit) -> list[str]:
    """The decisions and the steerings, in the log's order: a decision is judged by the limits above it."""
    state = found.ledger.state
    steps = [(each.approved.position, list(_decision_lines(each, state))) for each in found.decisions]
    steps += [(steering.position, [_describe_steering(steering, author)]) for steering, author in found.steerings]
    return [line for _, lines in sorted(steps, key=itemgetter(0)) for line in lines]


def _describe_steering(steering: Steering, author: str) -> str:
    kind = "Reopened" if steering.event.reopen else "Steered"
    return f"{kind}: {steering.event}; by {author} (event {steering.position})"


def _decision_lines(decision: Decision, state: State | None) -> Iterator[str]:
    yield _describe_decision(decision, state)
    for trial, reason in decision.set_aside.items():
        yield f"  the Critic excluded trial {trial}: {reason}"
    if decision.set_aside and decision.ratio_of_all:
        yield f"  with the excluded trials counted, the ratio would be {decision.ratio_of_all:.2f}x"


def _contents(found: Audit) -> Iterator[str]:
    export = found.export
    voids = _void_lines(found)
    if export.header:
        yield f"Campaign {export.campaign}, exported by {export.header.exporter.name}"
    yield f"Artifacts: {len(export.artifacts)} verified, {len(_absent_artifacts(found))} cited but not in the file"
    if found.unchecked_trials:
        trials = ", ".join(map(str, found.unchecked_trials))
        yield f"The totals of trial {trials} were not checked against their many samples: export with --artifacts"
    yield f"Events: {len(export.entries)}, of which {len(voids)} were void and changed nothing"
    yield from (f"  line {line}: {reason}" for line, reason in voids[:_MAX_VOIDS_SHOWN])
    if len(voids) > _MAX_VOIDS_SHOWN:
        yield f"  and {len(voids) - _MAX_VOIDS_SHOWN} more, which --json lists"


def _describe_decision(decision: Decision, state: State | None) -> str:
    figures = ["the original" if decision.node == ROOT else f"#{decision.node}"]
    if state and state.started.mode != "tune":
        figures = [measuring.short_outcome(state)]
    elif decision.gain:
        figures.append(str(decision.gain))
    if decision.kl is not None:
        figures.append(f"KL {decision.kl:.3g}")
    if decision.repeated:
        figures.append("as proved before")
    proposed = f"proposed by {decision.proposed.author} (event {decision.proposed.position})"
    approved = f"approved by {decision.approved.author} (event {decision.approved.position})"
    return f"{decision.kind.capitalize()}: {', '.join(figures)}; {proposed}, {approved}"
