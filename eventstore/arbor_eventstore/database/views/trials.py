"""The views `trials`, `points`, `requests` and `bottlenecks`."""

import json
from collections.abc import Iterator

from arbor_eventstore.database.views.base import AcceptedEvent, Campaign, Row, Timeline
from arbor_schemas import events as e
from arbor_schemas.analysis import metrics
from arbor_schemas.measurements import Measurement, Run
from arbor_schemas.profiles import Profile
from arbor_schemas.spec import Spec
from arbor_schemas.views.points import run_point


def trial_rows(campaign: Campaign) -> Iterator[Row]:
    for trial in campaign.trials:
        review = trial.review
        findings = [finding.detail for finding in review.findings] if review else []
        if trial.dropped:
            findings.append(trial.dropped)
        row = {
            **vars(trial.order),
            **campaign.timelines[trial.id]._asdict(),
            "id": trial.id,
            "seconds": None,  # the order's `seconds` is a limit, not a duration
            "devices": list(trial.devices),
            "verdict": trial.verdict,
            "findings": findings,
            "cause": review.diagnosis.cause if review and review.diagnosis else None,
            "settings": json.dumps(trial.settings),
        }
        if trial.measurement:
            row |= _measurement_columns(trial.measurement, campaign.state.spec)
        if trial.partial:  # it measured only some of a frontier's loads
            row["score"] = None
        yield row


def note_in_timelines(timelines: list[Timeline], accepted: AcceptedEvent) -> None:
    event = accepted.event
    if type(event) is e.TrialOrdered:  # isinstance is slow on pydantic's classes
        timelines.append(Timeline(ordered=accepted.time))
    elif type(event) is e.WorkClaimed and event.work.startswith("trial/"):
        trial = int(event.work.removeprefix("trial/"))
        timelines[trial] = timelines[trial]._replace(started=accepted.time, profiler=accepted.author)
    elif type(event) is e.TrialFinished:
        timelines[event.trial] = timelines[event.trial]._replace(ended=accepted.time)


def _measurement_columns(measurement: Measurement, spec: Spec) -> Row:
    row: Row = {
        "seconds": measurement.seconds,
        "failure": measurement.failure.message if measurement.failure else None,
        "kl": metrics.kl_divergence(measurement.probe) if measurement.probe else None,
        "task_score": measurement.task.score if measurement.task else None,
    }
    if measurement.runs:
        run = measurement.runs[0]  # the campaign's own workload, or the highest load within the limits
        for name in ("ttft_p50", "ttft_p95", "tpot_p50", "tpot_p95"):
            row[name] = metrics.latency(run, name)
        row["throughput"] = metrics.throughput(run)
        row["completion"] = metrics.success_rate(run)
        row["score"] = metrics.score(measurement, spec.goal)
        point = run_point(run, measurement.devices, spec)
        row |= {"load": point["load"], "limits_met": point["limits_met"]}
    return row


def point_rows(campaign: Campaign) -> Iterator[Row]:
    for trial in campaign.trials:
        if measurement := trial.measurement:
            for run_number, run in enumerate(measurement.all_runs):
                point = run_point(run, measurement.devices, campaign.state.spec)
                place = {"trial": trial.id, "node": trial.order.node, "run": run_number}
                devices = None if campaign.state.started.url else point["devices"]
                yield {**point, **place, "devices": devices, "steady": run.steady, "requests": run.requests}


def request_rows(campaign: Campaign) -> Iterator[Row]:
    for trial in campaign.trials:
        if trial.measurement:
            for run_number, run in enumerate(trial.measurement.all_runs):
                yield from _requests_of_run(trial.id, run_number, run)


def _requests_of_run(trial: int, run_number: int, run: Run) -> Iterator[Row]:
    for request, sample in enumerate(run.samples):
        yield {
            "trial": trial,
            "run": run_number,
            "concurrency": run.concurrency,
            "request": request,
            "sent": sample.sent,
            "ttft": metrics.request_latency(sample, "ttft"),
            "tpot": metrics.request_latency(sample, "tpot"),
            "e2e": sample.done - sample.sent,
            "input_tokens": sample.prompt_tokens,
            "cached_tokens": sample.cached_tokens,
            "output_tokens": sample.tokens,
            "error": sample.error,
        }


def bottleneck_rows(campaign: Campaign) -> Iterator[Row]:
    for trial in campaign.trials:
        profile = trial.measurement.profile if trial.measurement else None
        if profile:
            for share in _shares(profile):
                yield {"trial": trial.id, "node": trial.order.node, "source": profile.source, **share}


def _shares(profile: Profile) -> Iterator[Row]:
    for kernel in profile.kernels:
        yield {**vars(kernel), "kind": "kernel", "seconds": kernel.total_us / 1e6, "calls": kernel.count}
    for category, share in profile.categories.items():
        yield {"kind": "category", "name": category, "share": share}
    for phase, share in profile.phases.items():
        yield {"kind": "phase", "name": phase, "share": share}
