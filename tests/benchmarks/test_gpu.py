"""The GPU benchmark's own decisions. Its checks need torch, so the benchmark itself is their test."""

import json
import subprocess
import sys
import time

import pytest

from benchmarks.gpu import campaign
from benchmarks.gpu.bench import Bench, StepFailed
from tests.support.manual import ROOT


def benchmark(*words):
    return subprocess.run([sys.executable, "-m", "benchmarks.gpu", *words], cwd=ROOT, capture_output=True, text=True)


def test_a_check_that_fails_says_why_and_the_next_still_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    python = tmp_path / "python"
    python.write_text("#!/bin/sh\necho 'No module named torch' >&2\nexit 1\n")
    python.chmod(0o755)
    done = benchmark("--json", "--python", python, "--only", "devices", "occupancy")
    checks = {check["name"]: check for check in json.loads(done.stdout)["checks"]}
    assert (done.returncode, checks["devices"]["status"], checks["occupancy"]["status"]) == (1, "fail", "skipped")
    assert "No module named torch" in checks["devices"]["evidence"]


def test_a_step_ends_at_the_deadline(tmp_path):
    bench = Bench(tmp_path, sys.executable, deadline=time.monotonic(), sandbox=False)
    with pytest.raises(StepFailed, match="did not end"):
        bench.run("sleep", ["sleep", "600"], seconds=600)


def gated(*passed):
    names = ("compiles", "matches", "wins", "survives")
    return {"gates": [{"name": name, "passed": outcome} for name, outcome in zip(names, passed, strict=False)]}


@pytest.mark.parametrize(
    ("events", "on_gpu", "status"),
    [
        ([gated(True, False), gated(True, True, True, True)], True, "pass"),
        ([gated(True, False), gated(True, True, False)], False, "pass"),
        ([gated(True, False), gated(True, True, False)], True, "fail"),
        ([gated(True, True, True, True)] * 2, True, "fail"),
        ([], False, "fail"),
    ],
)
def test_the_gates_must_refuse_the_wrong_kernel_and_pass_the_right_one(events, on_gpu, status):
    assert campaign.judge_gates(events, on_gpu).status == status
