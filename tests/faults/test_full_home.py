"""The disk of an embedded home fills up in the middle of a campaign."""

import json
from contextlib import ExitStack

import pytest

from tests.faults.machine import Disk
from tests.support.gate import Gate
from tests.support.terminal import BackgroundCommand, arbor, eventually


@pytest.mark.timeout(600)
def test_run_and_status_tell_of_it_and_the_trial_is_stored_once_there_is_room(nats_server, tmp_path, monkeypatch):
    gate = Gate(tmp_path / "gate")
    campaign = {
        "serve": {"command": gate.command("--token-ms", "1"), "stop": ["true"]},
        "workload": {"input_tokens": 8, "output_tokens": 8, "concurrency": 2, "requests": 8},
        "knobs": [{"flag": "--batch", "default": 2, "values": [8]}],
    }
    (file := tmp_path / "campaign.yaml").write_text(json.dumps(campaign))
    with ExitStack() as stack:
        disk = Disk(tmp_path / "home", 300, stack)  # the Critic wants 256 MiB free
        monkeypatch.setenv("ARBOR_HOME", str(disk.folder))
        monkeypatch.setenv("ARBOR_LOCKS", str(tmp_path / "locks"))
        run = stack.enter_context(BackgroundCommand(["run", file], tmp_path / "run.log"))
        eventually(gate.held_servers, 120)
        disk.fill()
        gate.release()
        eventually(lambda: "is full" in run.log())
        assert "is full" in arbor("status").stderr
        disk.free()
        eventually(lambda: "has room again" in run.log() and "Trial 0 " in run.log(), 120)
        run.terminate()
        run.wait(60)  # unless the Critic has paused the campaign first
    assert run.log().count("is full") == 1 and "damaged" not in run.log()
