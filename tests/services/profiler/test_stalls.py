"""A stall of the profiler is played by moving its watch's clock; `tests/faults/test_stalls.py` stops real processes."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from arbor_critic.review import review
from arbor_profiler import repeats, stalls
from arbor_profiler.load import workers
from arbor_profiler.stalls import StallWatch
from arbor_schemas.events import TrialFinished
from arbor_schemas.measurements import Failure, Measurement
from tests.services.profiler.bench import until
from tests.support.sim import Campaign, typical_world


@pytest.fixture
def stall(monkeypatch):
    """Call it with the seconds for which the profiler is to have stood still."""
    skipped = []
    clock = stalls._idle_clock
    monkeypatch.setattr(stalls, "_idle_clock", lambda: clock() + sum(skipped))
    return skipped.append


def failed(kind):
    return Measurement(failure=Failure(stage="start", kind=kind, message="it failed"))


@pytest.mark.parametrize(
    ("stage", "seconds", "measurement", "is_void"),
    [
        ("load", 3, Measurement(), True),
        ("load", 0.5, Measurement(), False),
        ("start", 3, Measurement(), False),
        ("start", 3, failed("exit"), False),
        ("start", 3, failed("timeout"), True),
        ("probe", 3, failed("budget"), True),
        ("start", 0, failed("timeout"), False),
        ("start", 60, Measurement(), True),
        ("start", 60, failed("exit"), True),
        ("profile", 60, Measurement(), False),
    ],
)
async def test_a_stall_voids_a_launch_whose_outcome_it_may_have_changed(stall, stage, seconds, measurement, is_void):
    with StallWatch(lambda: stage) as watch:
        stall(seconds)
    assert watch.spoils(measurement) == is_void


async def test_a_call_that_blocks_the_event_loop_is_no_stall():
    with StallWatch(lambda: "load") as watch:
        time.sleep(2.5)
    assert not watch.spoils(Measurement())


async def test_a_stall_under_load_ends_the_launch_and_reports_nothing_of_it(bench, stall):
    launch = asyncio.create_task(bench.run(bench.spec("--token-ms", "500")))
    await until(workers.lent_processes)
    stall(60)
    result = await launch
    assert (result.failure.kind, result.runs, result.log, bench.data) == ("host", (), None, {})
    assert result.telemetry.stalled_seconds >= 60
    assert not bench.survivors()


async def test_a_stopped_load_worker_voids_the_launch_and_is_not_used_again(bench):
    launch = asyncio.create_task(bench.run(bench.spec("--token-ms", "500")))
    await until(workers.lent_processes)
    [worker] = workers.lent_processes()
    worker.suspend()
    assert (await launch).telemetry.stalled_seconds > 0
    assert not worker.is_running()
    assert (await bench.run(bench.spec())).failure is None


async def test_a_survey_or_a_gate_is_run_again_after_a_stall(stall):
    outcomes = iter(["timed out", "passed"])

    async def work():
        outcome = next(outcomes)
        stall(60 if outcome == "timed out" else 0)
        return outcome

    assert await repeats.despite_stalls(work) == "passed"


@pytest.mark.parametrize(("launches_left", "repeated"), [(10, 3), (1, 1), (0, 0)])
async def test_a_launch_that_keeps_stalling_is_the_hosts_fault(stall, monkeypatch, launches_left, repeated):
    state = Campaign(typical_world()).run(until=lambda state: any(t.settings and t.review for t in state.trials)).state
    trial = next(trial for trial in state.trials if trial.settings)
    work = f"trial/{trial.id}"
    states = {state.id: state.replace(launches=state.spec.budget.launches - launches_left)}
    log = SimpleNamespace(states=states, author=SimpleNamespace(process=state.claims[work].process))

    async def publish(_, campaign, events):
        states[campaign] = states[campaign].replace(launches=states[campaign].launches + len(events))
        return True

    async def launch():
        with StallWatch(lambda: "load") as watch:
            stall(60)
        return TrialFinished(trial=trial.id, measurement=watch.void_measurement())

    monkeypatch.setattr(repeats, "publish", publish)
    measurement = (await repeats.launch_despite_stalls(log, state.id, work, launch)).measurement
    reviewed = review(state, trial.replace(measurement=measurement), "")
    assert len(measurement.voided) == repeated
    assert (reviewed.verdict, reviewed.findings[0].rule, reviewed.diagnosis) == ("faulty", "host", None)
    assert "stood still for 60 s" in reviewed.findings[0].detail
