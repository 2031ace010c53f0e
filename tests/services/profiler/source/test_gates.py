import re
from pathlib import Path

import pytest

from arbor_profiler.process.launcher import Launcher
from arbor_profiler.source import gates
from arbor_profiler.source.gates import Gates
from tests.support.tree import FASTER, diff

GATES = ["compiles", "matches", "wins", "survives"]


@pytest.fixture
def simulated_time(builds, monkeypatch):
    """The micro-benchmark runs without sleeping, and is timed at what its kernel would have slept."""
    script = Path(builds.serve.cwd, "microbench.py")
    script.write_text(f"import time\ntime.sleep = lambda _: None\n{script.read_text()}")
    run_benchmark = Gates._run_benchmark

    async def run_and_set_time(self, copy, inputs, seed):
        run = await run_benchmark(self, copy, inputs, seed)
        speed = re.search(r"SPEED = (\S+)", (copy.tree / "kernel.py").read_text())[1]
        return run._replace(seconds=0.3 / float(speed))

    monkeypatch.setattr(Gates, "_run_benchmark", run_and_set_time)
    monkeypatch.setattr(gates, "_MIN_PAIRS", 2)  # enough without noise


@pytest.mark.parametrize(
    ("edits", "gates_passed"),
    [
        ([("def total", "def def")], 0),
        ([FASTER, ("sum(numbers)", "sum(numbers[1:])")], 1),
        ([("SPEED = 1.0", "SPEED = 0.5")], 2),
        ([FASTER, ("sum(numbers)", "sum(map(abs, numbers))")], 3),
        ([FASTER], 4),
    ],
    ids=[*GATES, "none"],
)
async def test_a_patch_stops_at_the_first_gate_that_it_fails(bubblewrap, builds, simulated_time, edits, gates_passed):
    gated = await Gates(builds, Launcher.of(builds.serve), {}, [diff(*edits).encode()]).run(0)
    expected = [(name, number < gates_passed) for number, name in enumerate(GATES[: gates_passed + 1])]
    assert [(gate.name, gate.passed) for gate in gated.gates] == expected, gated
    assert gated.speedup == pytest.approx([None, None, 0.5, 4, 4][gates_passed])


async def test_the_micro_benchmark_is_timed_from_outside(bubblewrap, builds):
    launcher = Launcher.of(builds.serve)
    run = await Gates(builds, launcher, {}, [])._run_benchmark(await builds.get(launcher, {}), "fresh", seed=1)
    assert run.seconds >= 0.3  # what its kernel sleeps
