"""The rows of the views of what was launched and measured."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from arbor_eventstore.database.rows import Row, Said
from arbor_schemas import events as e
from arbor_schemas.analysis import metrics
from arbor_schemas.measurements import Measurement, Run
from arbor_schemas.profiles import Profile
from arbor_schemas.spec import Goal
from arbor_schemas.state import State


def trials(state: State, history: Sequence[Said]) -> Iterator[Row]:
    lives = _lives(history)
    for trial in state.trials:
        findings = [finding.detail for finding in trial.review.findings] if trial.review else []
        yield {
            **vars(trial.order),
            **lives[trial.id],
            "seconds": None,  # the order's is a limit
            **(_figures(trial.measurement, state.spec.goal) if trial.measurement else {}),
            "id": trial.id,
            "devices": [*trial.devices],
            "verdict": trial.verdict,
            "findings": [*findings, trial.dropped] if trial.dropped else findings,
            "cause": trial.review and trial.review.diagnosis and trial.review.diagnosis.cause,
            "settings": json.dumps(trial.settings),
        }


def _lives(history: Sequence[Said]) -> dict[int, Row]:
    lives = defaultdict[int, Row](dict)
    for _, time, _, author, event in history:
        if type(event) is e.TrialOrdered:  # isinstance is slow on pydantic's classes
            lives[event.trial]["ordered"] = time
        elif type(event) is e.WorkClaimed and event.work.startswith("trial/"):
            lives[int(event.work.removeprefix("trial/"))] |= {"started": time, "profiler": author}
        elif type(event) is e.TrialFinished:
            lives[event.trial]["ended"] = time
    return lives


def _figures(measurement: Measurement, goal: Goal) -> Row:
    row: Row = {
        "seconds": measurement.seconds,
        "failure": measurement.failure and measurement.failure.message,
        "kl": measurement.probe and metrics.divergence(measurement.probe),
        "task_score": measurement.task and measurement.task.score,
    }
    for run in measurement.runs[:1]:
        row |= {name: metrics.latency(run, name) for name in ("ttft_p50", "ttft_p95", "tpot_p50", "tpot_p95")}
        row |= {"throughput": metrics.throughput(run), "completion": metrics.completion(run)}
        row["score"] = metrics.score(measurement, goal)
    return row


def requests(state: State) -> Iterator[Row]:
    for trial in state.trials:
        for number, run in enumerate(trial.measurement.runs if trial.measurement else ()):
            yield from _requests(trial.id, number, run)


def _requests(trial: int, number: int, run: Run) -> Iterator[Row]:
    for request, sample in enumerate(run.samples):
        yield {
            "trial": trial,
            "run": number,
            "concurrency": run.concurrency,
            "request": request,
            "sent": sample.sent,
            "ttft": metrics.timing(sample, "ttft"),
            "tpot": metrics.timing(sample, "tpot"),
            "e2e": sample.done - sample.sent,
            "input_tokens": sample.prompt_tokens,
            "cached_tokens": sample.cached_tokens,
            "output_tokens": sample.tokens,
            "error": sample.error,
        }


def bottlenecks(state: State) -> Iterator[Row]:
    for trial in state.trials:
        if trial.measurement and (profile := trial.measurement.profile):
            where = {"trial": trial.id, "node": trial.order.node, "source": profile.source}
            yield from (where | share for share in _shares(profile))


def _shares(profile: Profile) -> Iterator[Row]:
    yield from (vars(k) | {"kind": "kernel", "seconds": k.total_us / 1e6, "calls": k.count} for k in profile.kernels)
    yield from ({"kind": "category", "name": name, "share": share} for name, share in profile.categories.items())
    yield from ({"kind": "phase", "name": name, "share": share} for name, share in profile.phases.items())
