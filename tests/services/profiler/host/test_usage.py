import psutil
import pytest

from arbor_profiler.host.usage import CpuClocks, UsageMeter


async def test_a_run_notes_who_used_the_host(bench):
    usage = (await bench.run(bench.spec("--token-ms", "5"))).runs[0].usage
    assert usage.generator > 0 and usage.foreign is not None
    assert len(usage.memory) == 5 and min(usage.memory) > 0


@pytest.mark.parametrize(
    ("seconds", "server_is_visible", "shares"),
    [(2, True, (0.1, 0.25, 0.25)), (2, False, (0.1, None, 0.25)), (0.2, True, (0, None, 1))],
    ids=["a plain run", "in a container", "too short to tell"],
)
def test_cpu_time_is_split_between_the_generator_other_programs_and_idling(
    monkeypatch, seconds, server_is_visible, shares
):
    start = CpuClocks(wall=10, ours=10, busy=10, total=10)
    end = CpuClocks(wall=10 + seconds, ours=12.5, busy=13, total=14)
    readings = iter([start, end])
    monkeypatch.setattr(UsageMeter, "_read_clocks", lambda _: next(readings))
    usage = UsageMeter([psutil.Process()] if server_is_visible else [], lambda: 0).read(4, generator_busy=0.1)
    assert (usage.generator, usage.foreign, usage.idle) == shares


@pytest.mark.parametrize(("sent", "quarters"), [(10, (0, 3, 5, 8, 10)), (400, (0, 100, 200, 300, 400))])
def test_memory_is_marked_at_the_quarters_of_what_was_sent(sent, quarters):
    done = 0
    meter = UsageMeter([], lambda: done)
    for done in range(1, sent + 1):
        meter.request_finished(done, 1000, may_end_early=True)
    assert meter.read(sent, 0).memory == pytest.approx(quarters, rel=0.07)
