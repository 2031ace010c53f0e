import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.terminal import ARBOR, eventually, processes

SERVER = str(Path(__file__).parents[1] / "support" / "server.py")


@pytest.fixture(autouse=True)
def nothing_is_left_running(nats_server, arbor_home, tmp_path, monkeypatch):
    monkeypatch.setenv("ARBOR_LOCKS", str(tmp_path / "locks"))
    yield
    eventually(lambda: not processes(arbor_home), seconds=30)


@pytest.fixture
def campaign_file(tmp_path):
    def write(*flags, launches=30, **sections):
        """Its runs are too short for the guardrail on a busy processor, which other tests would trip."""
        campaign = {
            "serve": {"command": [sys.executable, SERVER, "--port", "{port}", *flags]},
            "workload": {"input_tokens": 8, "output_tokens": 8, "concurrency": 8, "requests": 8},
            "budget": {"time": "4m", "launches": launches},
            "knobs": [
                {"flag": "--batch", "default": 1, "values": [1, 8]},
                {"flag": "--precision", "default": "high", "values": ["high", "low"]},
            ],
        }
        (path := tmp_path / "campaign.yaml").write_text(json.dumps(campaign | sections))
        return path

    return write


@pytest.fixture
def background(tmp_path, nothing_is_left_running):
    """Starts a command in another terminal, whose standard error is `said()`."""
    started = []

    def start(*words):
        with (log := tmp_path / f"stderr-{len(started)}").open("w") as stderr:
            process = subprocess.Popen([*ARBOR, *words], stdout=subprocess.PIPE, stderr=stderr, text=True)
        process.said = log.read_text
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()
