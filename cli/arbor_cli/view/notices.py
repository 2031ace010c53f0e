"""What a reader must know beside a gain. The terminal and the report show the same sentences."""

from collections.abc import Iterator

from arbor_cli.campaign_file import required_secrets
from arbor_cli.view import wording
from arbor_schemas.analysis import evidence, loads, metrics
from arbor_schemas.state import ROOT, State
from arbor_schemas.views import answer, summary
from arbor_schemas.views.answer import DeviceChange

NO_RATIO = "No ratio is given, since a launch of the original missed the limits at every load."


def workload_notices(state: State) -> list[str]:
    """How what was measured differs from the workload that was asked for."""
    return list(filter(None, [_lighter_load_notice(state), *_point_notices(state), dataset_notice(state)]))


def _point_notices(state: State) -> Iterator[str]:
    goal = state.spec.goal
    measurements = [trial.measurement for trial in evidence.calibrations(state) if trial.measurement]
    if not goal.chooses_loads or not measurements:
        return
    first = measurements[0]
    if first.curve_end:
        yield f"The curve ends at a load of {first.curve[-1].load:g}: {first.curve_end}."
    needed = loads.requests_needed(goal.limits)
    holding = [run for run in loads.deciding_runs(first, goal) if metrics.limits_hold(run, goal.limits)]
    fewest = min((run.requests for run in holding), default=needed)
    if fewest < needed:
        yield (
            f"The limits' percentiles need {needed} requests at each load, and the budget allows as few as {fewest}: "
            "they are less sure. Raise budget.time to measure them in full."
        )


def dataset_notice(state: State) -> str | None:
    fit = answer.dataset_fit(state)
    if fit is None or not (fit.left_out or fit.shortened):
        return None
    losses = []
    if fit.left_out:
        losses.append(f"{fit.left_out:,} {'was' if fit.left_out == 1 else 'were'} left out")
    if fit.shortened:
        losses.append(f"{fit.shortened:,} lost {'its' if fit.shortened == 1 else 'their'} last turns")
    rows = wording.count(fit.rows, "row")
    return f"Of the {rows} of workload.dataset, {' and '.join(losses)}: they may not fit in the server's context."


def _lighter_load_notice(state: State) -> str | None:
    requests = evidence.reduced_request_count(state)
    if requests is None:
        return None
    share = f"{requests} of the workload's {state.spec.workload.requests} requests"
    return (
        f"Measured on a lighter load, {share} in each launch: the original is too slow to run them all in the budget."
    )


def device_change_suffix(change: DeviceChange | None) -> str:
    """To follow any ratio to the original."""
    if change is None:
        return ""
    devices = f"on {wording.count(change.after, 'device')} instead of {change.before}"
    return f" {devices}: throughput {change.per_device:.2f}x per device, {change.per_replica:.2f}x per replica"


def device_change_notice(change: DeviceChange | None) -> str | None:
    if change is None:
        return None
    replicas = (
        f"{wording.count(change.replicas, 'replica')}, on {wording.count(change.replicas * change.after, 'device')}"
    )
    return (
        f"The result takes {wording.count(change.after, 'device')} instead of {change.before}. One replica has "
        f"{change.per_replica:.2f}x the original's throughput, which is {change.per_device:.2f}x per device. "
        f"The original's load needs {replicas}."
    )


def soak_notice(state: State) -> str | None:
    """For how long the result has been run at a stretch."""
    node = summary.best_node(state)
    if node == ROOT:
        return None
    run = answer.sustained_run(state, state.nodes[node].settings)
    if run is None:
        return "It was not run under sustained load."
    cache = {
        True: ", which filled its KV cache",
        False: ", too short to fill its KV cache (raise workload.soak)",
        None: "",
    }[run.cache_filled]
    duration = wording.duration(max(1, run.seconds))
    ratio = None if summary.ratios_mislead(state) else run.ratio
    against_original = f": {ratio:.2f}x the original's sustained throughput" if ratio else ""
    return f"It ran under load for {duration}{cache}, and kept {run.retention:.0%} of its speed{against_original}."


def command_notices(state: State) -> Iterator[str]:
    """What the command that is handed back leaves to the user."""
    if reminder := secrets_reminder(state):
        yield reminder
    if state.spec.serve.devices and summary.best_node(state) != ROOT:
        yield "The command does not choose its devices: serve.devices applied only to the campaign."


def secrets_reminder(state: State) -> str | None:
    names = sorted(required_secrets(state.spec))
    return f"Export {', '.join(names)} first: Arbor never stores secrets." if names else None


def spend_notice(state: State) -> str | None:
    """What language models have cost. None if none was called."""
    if not state.calls:
        return None
    tokens = f"{state.tokens:,} tokens in {wording.count(len(state.calls), 'call')}"
    dollars = summary.llm_dollars(state)
    if dollars is None:
        return f"Models used {tokens}."
    cost = f"an estimated ${dollars:,.2f}" if summary.is_spend_estimated(state) else f"${dollars:,.2f}"
    limit = state.spec.budget.llm_dollars
    of_limit = "" if limit is None else f" of the ${limit:,.2f} allowed"
    return f"Models cost {cost}{of_limit}, for {tokens}."


def workload_launch_notice(state: State) -> str | None:
    """These launches are not trials, so no other count includes them."""
    if not state.workload_launches:
        return None
    return f"Specialists' own launches: {state.workload_launches} of {state.spec.budget.workload_launches}"
