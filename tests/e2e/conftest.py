import json
import os
from contextlib import ExitStack

import pytest

from tests.support.gate import Gate
from tests.support.shared_host import IDLE_CORES, WORKLOAD
from tests.support.terminal import BackgroundCommand, eventually, processes


@pytest.fixture(autouse=True)
def own_host(nats_server, arbor_home, tmp_path, monkeypatch):
    """Device locks for this test alone. Afterwards, its processes must all end."""
    (tmp_path / "locks").mkdir()
    monkeypatch.setenv("ARBOR_LOCKS", str(tmp_path / "locks"))
    yield
    eventually(lambda: not processes(arbor_home), seconds=30)


@pytest.fixture
def gate(tmp_path):
    """Holds each launch of the server in `campaign_file`, until the test opens it."""
    return Gate(tmp_path / "gate")


@pytest.fixture
def campaign_file(tmp_path, gate, monkeypatch):
    for name, value in IDLE_CORES.items():
        monkeypatch.setenv(name, value)

    def write(*flags, launches=30, **sections):
        campaign = {
            "serve": {"command": gate.command(*flags)},
            "workload": WORKLOAD,
            "budget": {"time": "30m", "launches": launches},
            "knobs": [
                {"flag": "--batch", "default": 1, "values": [1, 8]},
                {"flag": "--precision", "default": "high", "values": ["high", "low"]},
            ],
        }
        path = tmp_path / "campaign.yaml"
        path.write_text(json.dumps(campaign | sections))
        return path

    return write


@pytest.fixture
def background(tmp_path, own_host):
    """Starts a `BackgroundCommand`, which is killed when the test ends."""
    with ExitStack() as stack:

        def start(*words):
            log_file = tmp_path / f"{words[0]}-{os.urandom(3).hex()}.log"
            return stack.enter_context(BackgroundCommand(words, log_file))

        yield start
