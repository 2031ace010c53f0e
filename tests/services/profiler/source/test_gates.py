import math
import random
import re
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from arbor_profiler.process.launcher import Launcher
from arbor_profiler.source import gates, work
from arbor_profiler.source.gates import Gates
from arbor_profiler.source.microbench import Program, Run
from arbor_schemas.events import TaskFinished, WorkClaimed
from arbor_schemas.microbench import Microbench
from tests.support.script import patchable_campaign
from tests.support.tree import FASTER, MICROBENCH, diff

GATES = ["compiles", "matches", "wins", "survives"]
SMALL = [("SPEED = 1.0", "SPEED = 1.1"), ("sum(numbers)", "sum(numbers, 0)")]
SCRIPT = MICROBENCH.replace("from kernel", "import no_sleep\nfrom kernel")
C_KERNEL = "/* SPEED = 1.0 { */\n#define FAST 0\nstatic int twice(int x) {\n    return x + x;\n}\n"
C_PATCH = """\
--- a/kernel.h
+++ b/kernel.h
@@ -2,4 +2,4 @@
-#define FAST 0
+#define FAST 1
 static int twice(int x) {
-    return x + x;
+    return x << 1;
 }
"""
C_BENCH = """\
#include <stdio.h>
#include <stdlib.h>
#include "kernel.h"
int main(int count, char **words) {
    int result = 0;
    for (int i = 0; i < 100; i++)
        result = twice(atoi(words[1]) % 100000);
    printf("%d\\n", result);
}
"""


@pytest.fixture
def run_gates(bubblewrap, builds, monkeypatch):
    """Micro-benchmarks run for real, but the kernel does not sleep: they are timed at what it would have slept."""
    Path(builds.serve.source, "no_sleep.py").write_text("import time\ntime.sleep = lambda _: None\n")
    Path(builds.serve.cwd, "microbench.py").write_text(SCRIPT)
    real_run = Program.run

    async def run_and_set_time(self, inputs, seed):
        run = await real_run(self, inputs, seed)
        tree = Path(self.launcher.sandbox[self.launcher.sandbox.index(builds.serve.source) - 1])
        speed = re.search(r"SPEED = (\S+)", (tree / "kernel.py").read_text())[1]
        return run._replace(seconds=0.3 / float(speed))

    monkeypatch.setattr(Program, "run", run_and_set_time)
    monkeypatch.setattr(gates, "_MIN_PAIRS", 2)  # enough without noise
    monkeypatch.setattr(gates, "_ADVERSARIAL_PAIRS", 1)

    async def run(patch, own=None, users=False, settings=None):
        serve = builds.serve if users else builds.serve.model_copy(update={"microbench": None})
        if not isinstance(patch, str):
            patch = diff(*patch)
        return await Gates(replace(builds, serve=serve), Launcher.of(serve), settings or {}, [patch.encode()], own).run(
            0
        )

    return run


def script(*edits):
    text = SCRIPT
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    return Microbench(files={"b.py": text}, command=("python", "-S", "{bench}/b.py", "{source}", "{seed}", "{inputs}"))


def outcomes(gated):
    return [(gate.name, gate.passed) for gate in gated.gates]


@pytest.mark.parametrize(
    ("edits", "gates_passed", "detail"),
    [
        ([("def total", "def def")], 0, "SyntaxError"),
        ([FASTER, ("sum(numbers)", "sum(numbers[5:])")], 1, "number 1 of line 1"),
        ([("SPEED = 1.0", "SPEED = 0.5")], 2, "slower: 0.50x"),
        ([FASTER, ("sum(numbers)", "sum(map(abs, numbers))")], 3, "adversarial"),
        ([FASTER], 4, ""),
    ],
    ids=[*GATES, "none"],
)
async def test_a_patch_stops_at_the_first_gate_that_it_fails(run_gates, builds, edits, gates_passed, detail):
    gated = await run_gates(edits, users=True)
    assert outcomes(gated) == [(name, number < gates_passed) for number, name in enumerate(GATES[: gates_passed + 1])]
    assert detail in gated.gates[-1].detail
    assert gated.speedup == pytest.approx([None, None, 0.5, 4, 4][gates_passed])
    assert len(builds.most_recent_first()) == (2 if gates_passed == 4 else 1)


async def test_the_users_micro_benchmark_does_not_veto_a_patch_that_it_does_not_time(run_gates):
    gated = await run_gates(SMALL[1:], users=True)
    assert outcomes(gated) == [(name, True) for name in GATES]
    assert (gated.won, gated.speedup) == (False, None)


async def test_a_patch_with_no_micro_benchmark_goes_on(run_gates):
    gated = await run_gates(SMALL)
    assert (outcomes(gated), gated.won) == ([("compiles", True)], None)


async def test_an_honest_small_gain_passes_in_its_authors_micro_benchmark(run_gates, builds):
    gated = await run_gates(SMALL, script())
    assert outcomes(gated) == [(name, True) for name in GATES], gated
    assert gated.gates[1].detail == ""  # nothing went unchecked
    assert (gated.won, gated.speedup) == (True, pytest.approx(1.1))
    assert len(list(builds.folder.glob("*/"))) == 2  # the build with traps and the scratch space are gone


async def test_a_benchmark_that_may_feel_a_changed_constant_is_not_refused(run_gates):
    gated = await run_gates(SMALL, script(("from kernel import total", "import kernel; total = sum")))
    assert outcomes(gated) == [(name, True) for name in GATES]
    assert "not checked: that the micro-benchmark runs the patch" in gated.gates[1].detail


async def test_both_builds_get_the_variables_that_the_patch_needs(run_gates):
    bench = script(("import random, sys", "import os, random, sys; os.environ['TILED']"))
    gated = await run_gates(SMALL, bench, settings={"env:TILED": "1"})
    assert outcomes(gated) == [(name, True) for name in GATES]


async def test_the_gates_of_a_task_get_its_accepted_settings(monkeypatch, tmp_path):
    async def settings_of(self, task):
        return self.settings

    async def get(digest):
        return b""

    monkeypatch.setattr(Gates, "run", settings_of)
    monkeypatch.setattr(work.hardware, "lock_names", lambda state: [work.locks.CPU])
    campaign = patchable_campaign()
    finished = TaskFinished(task=0, patch="d" * 64, settings={"env:TILED": "1", "env:LD_PRELOAD": "other.so"})
    campaign.must("specialist", WorkClaimed(work="task/0"), finished)
    state = campaign.state
    assert await work.run_gates(SimpleNamespace(get=get), tmp_path, state, state.tasks[0], ()) == {"env:TILED": "1"}


async def test_an_inconclusive_benchmark_passes_without_a_win():
    pairs = gates._Pairs(NoisyProgram(1, None), None, max_pairs=4, log_speedups=[0.0, 0.12, 0.02, 0.10])
    judge = Gates(None, None, {}, [])
    assert "no gain was shown, and no loss: 1.06x" in await judge._judge_speed(pairs, None)
    assert judge.won is False


async def test_timing_leaves_the_campaign_its_time_for_launches():
    state = patchable_campaign().state
    near_the_end = state.replace(elapsed=state.spec.budget.time - 400)
    assert gates.timing_seconds(near_the_end) == 20

    pairs = gates._Pairs(NoisyProgram(1, None), None, log_speedups=[0.0, 0.12, 0.02, 0.10])
    judge = Gates(None, None, {}, [], timing_seconds=0)
    assert "in 4 pairs" in await judge._judge_speed(pairs, None)


DETECT = "from kernel import SPEED, total\n"


@pytest.mark.parametrize(
    ("edit", "detail"),
    [
        (("random.Random(sys.argv[2])", "random.Random(1); print(sys.argv[2])"), "ignores the seed"),
        (("random.Random(sys.argv[2])", "random.Random(); print(*draw.randbytes(9))"), "not repeatable"),
        (("from kernel import total", "import kernel; total = sum"), "does not run the patch"),
        (("from kernel import total", f"{DETECT}import time; time.sleep(1 / SPEED)"), "must not sleep"),
        (("from kernel import total", f"{DETECT}for _ in range(int(50 / SPEED)):\n total([])"), "builds apart"),
        (("from kernel import total", "import missing"), "No module named 'missing'"),
    ],
    ids=["seed", "repeat", "unrelated", "sleeps", "skips", "broken"],
)
async def test_a_gaming_or_broken_micro_benchmark_is_refused(run_gates, edit, detail):
    patch = SMALL[1:] if detail == "does not run the patch" else SMALL
    last = (await run_gates(patch, script(edit))).gates[-1]
    assert not last.passed
    assert detail in last.detail


async def test_its_authors_micro_benchmark_refuses_a_wrong_patch(run_gates):
    gated = await run_gates([FASTER, ("sum(numbers)", "sum(numbers[5:])")], script())
    assert outcomes(gated)[-1] == ("matches", False)
    assert "the patch changes the results" in gated.gates[-1].detail


@pytest.mark.skipif(not shutil.which("gcov"), reason="needs GCC")
@pytest.mark.parametrize(
    ("edit", "gate", "detail"),
    [
        (("", ""), "wins", "a gain is ruled out"),
        (("i < 100", "i < (FAST ? 1 : 100)"), "matches", "of b.c runs 101 times with the original and 2 times"),
    ],
    ids=["honest", "skips"],
)
async def test_a_compiled_micro_benchmark_is_vetted_and_owes_a_win(run_gates, builds, edit, gate, detail):
    Path(builds.serve.source, "kernel.h").write_text(C_KERNEL)
    bench = Microbench(
        files={"b.c": C_BENCH.replace(*edit)},
        build=("gcc", "-O1", "-I{source}", "b.c", "-o", "b"),
        command=("./b", "{seed}", "{inputs}"),
    )
    *passed, last = (await run_gates(C_PATCH, bench)).gates
    assert (last.name, last.passed) == (gate, False), last
    assert detail in last.detail
    assert not any(earlier.detail for earlier in passed)


class NoisyProgram:
    name = "noisy"

    def __init__(self, seconds, rng):
        self.seconds = seconds
        self.rng = rng

    async def run(self, inputs, seed):
        return Run(self.seconds * math.exp(self.rng.gauss(0, 0.1)), [[1.0]])


@pytest.mark.parametrize(("speedup", "least", "most"), [(1.1, 0.9, 1), (1, 0, 0.2)])
async def test_a_small_gain_is_told_from_none_through_noise_of_a_tenth(speedup, least, most):
    rng = random.Random(0)
    wins = 0
    for _ in range(200):
        pairs = gates._Pairs(NoisyProgram(speedup, rng), NoisyProgram(1, rng))
        await pairs.time(gates._MIN_PAIRS)
        wins += (await pairs.settle(600)).low > 1
    assert least <= wins / 200 <= most


async def test_the_micro_benchmark_is_timed_from_outside(bubblewrap, builds):
    launcher = Launcher.of(builds.serve)
    run = await Program.of_user(launcher, await builds.get(launcher, {}), {}).run("fresh", seed=1)
    assert run.seconds >= 0.3  # what its kernel sleeps
