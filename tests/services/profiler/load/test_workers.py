"""Loads are sent by processes of their own."""

import asyncio
import subprocess
import sys
import time

import psutil
import pytest

from arbor_profiler.load import workers
from arbor_profiler.load.run import Load
from tests.services.profiler.bench import until


@pytest.mark.parametrize("workload", [{"concurrency": 5}, {"rate": 400}], ids=["closed", "open"])
async def test_several_processes_send_each_prompt_once(bench, monkeypatch, workload):
    monkeypatch.setattr(workers, "count_for", lambda _: 2)
    journal = bench.folder / "journal"
    spec = bench.spec("--journal", str(journal), workload={"requests": 40, **workload})
    [run] = (await bench.run(spec)).runs
    sent = journal.read_text().splitlines()[1:]
    assert len(sent) == len(set(sent)) == len(run.samples) == 40
    assert not any(sample.error for sample in run.samples)


async def test_several_processes_keep_the_concurrency_and_stop_after_a_whole_wave(bench, monkeypatch):
    monkeypatch.setattr(workers, "count_for", lambda _: 2)
    [run] = (await bench.run(bench.spec(workload={"concurrency": 5, "requests": 2000}), send_seconds=0.2)).runs
    in_flight = [sum(other.sent <= sample.sent < other.done for other in run.samples) for sample in run.samples]
    assert max(in_flight) == 5 and run.requests % 5 == 0 and run.requests < 2000


async def test_a_load_goes_on_while_the_profiler_is_blocked(bench):
    journal = bench.folder / "journal"

    def sent():
        return len(journal.read_text().splitlines()) - 1 if journal.exists() else 0

    trial = asyncio.create_task(bench.run(bench.spec("--journal", str(journal), workload={"requests": 100})))
    await until(lambda: sent() > 0)
    deadline = time.monotonic() + 30
    while sent() < 100 and time.monotonic() < deadline:
        time.sleep(0.01)  # blocks the profiler's loop
    assert sent() == 100 and (await trial).failure is None


async def test_a_dead_worker_is_the_hosts_fault_and_is_replaced(bench):
    journal = bench.folder / "journal"
    trial = asyncio.create_task(bench.run(bench.spec("--journal", str(journal), "--mode", "hang-load")))
    await until(lambda: journal.exists() and len(journal.read_text().splitlines()) > 1)
    workers.processes()[-1].kill()
    assert (await trial).failure.kind == "host"
    assert (await bench.run(bench.spec())).failure is None


async def test_a_worker_dies_with_its_profiler():
    code = "import os; from arbor_profiler.load.workers import Worker; print(Worker().process.pid); os._exit(0)"
    pid = int(await asyncio.to_thread(subprocess.check_output, [sys.executable, "-uc", code]))

    def is_gone():
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    await until(is_gone)


@pytest.mark.parametrize(("cores", "streams", "count"), [(2, 256, 1), (64, 8, 1), (64, 256, 8), (192, 1200, 16)])
def test_a_load_gets_more_processes_given_the_streams_and_the_cores(monkeypatch, cores, streams, count):
    monkeypatch.setattr(workers.os, "sched_getaffinity", lambda _: range(cores), raising=False)
    assert workers.count_for(streams) == count


def test_one_saturated_worker_marks_the_load_as_limited_by_its_generator():
    load = Load(None, None, [], 2, str)
    for name, busy in [("idle", 1), ("saturated", 9.5)]:
        load._record(name, workers.Report([], seconds=10, busy_seconds=busy, chars=0, last_chunk_at=0, is_last=True))
    assert load.generator_busy == 0.95
