"""The rows of the tables in `tables.sql`. A column that is left out is NULL."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from arbor_schemas import metrics, summary
from arbor_schemas.fold import Ledger, parse
from arbor_schemas.measurements import Measurement
from arbor_schemas.rules.base import Void
from arbor_schemas.signing import SUBJECT, Entry
from arbor_schemas.spec import Goal
from arbor_schemas.state import State

Row = dict[str, Any]


def events(entries: Iterable[Entry], ledgers: Mapping[str, Ledger]) -> Iterator[Row]:
    positions = Counter[str]()
    for entry in entries:
        positions[entry.campaign] += 1
        ledger, position = ledgers[entry.campaign], positions[entry.campaign]
        role, _, kind = entry.subject.removeprefix(f"{SUBJECT}.{entry.campaign}.").partition(".")
        yield _content(entry) | {
            "campaign": entry.campaign,
            "position": position,
            "time": datetime.fromtimestamp(entry.time, UTC),
            "role": role,
            "type": kind,
            "void": position in ledger.voids,
            "reason": ledger.voids.get(position),
            "hash": ledger.hashes[position],
        }


def _content(entry: Entry) -> Row:
    try:
        envelope, event = parse(entry)
    except Void:
        return {}
    return {"author": envelope.author, "body": event.model_dump_json()}


def campaign(state: State, running: bool) -> Row:
    row = summary.summary(state, state.clock if running else None)
    gain, survey = row["gain"] or {}, state.survey
    return row | {
        "started": datetime.fromtimestamp(state.started_at, UTC),
        "gain": gain.get("ratio"),
        "gain_low": gain.get("low"),
        "gain_high": gain.get("high"),
        "best_node": row["best"]["node"],
        "command": row["best"]["command"],
        "engine": survey and survey.engine,
        "model": survey and survey.model,
        "hardware": survey and survey.hardware.name,
        "root_key": state.started.root_key,
        "spec": state.spec.model_dump_json(),
    }


def nodes(state: State) -> Iterator[Row]:
    for row in summary.node_rows(state):
        change = None if row["change"] is None else json.dumps(row["change"])
        yield {**row, "campaign": state.id, "change": change, "settings": json.dumps(row["settings"])}


def trials(state: State) -> Iterator[Row]:
    for trial in state.trials:
        findings = [finding.detail for finding in trial.review.findings] if trial.review else []
        yield {
            **trial.order.model_dump(include={"node", "purpose", "comparison", "seed"}),
            **(_figures(trial.measurement, state.spec.goal) if trial.measurement else {}),
            "campaign": state.id,
            "id": trial.id,
            "verdict": trial.verdict,
            "findings": [*findings, trial.dropped] if trial.dropped else findings,
            "settings": json.dumps(trial.settings),
        }


def _figures(measurement: Measurement, goal: Goal) -> Row:
    row: Row = {
        "seconds": measurement.seconds,
        "failure": measurement.failure and measurement.failure.message,
        "kl": measurement.probe and metrics.divergence(measurement.probe),
    }
    for run in measurement.runs[:1]:
        row |= {name: metrics.latency(run, name) for name in ("ttft_p50", "ttft_p95", "tpot_p50", "tpot_p95")}
        row |= {"throughput": metrics.throughput(run), "completion": metrics.completion(run)}
        row["score"] = metrics.score(measurement, goal)
    return row
