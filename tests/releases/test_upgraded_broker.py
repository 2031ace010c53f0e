"""Release 1d0a4c1 is killed in a campaign on nats-server 2.9, and today's code goes on with today's broker."""

import json
import signal
from contextlib import suppress
from functools import partial

import psutil
import pytest

from arbor_cli.local.programs import cache
from arbor_cli.local.programs.sources import Debian, Unavailable
from arbor_eventstore.broker.nats_server import version
from tests.releases.test_released_specialist import released_environment  # noqa: F401 - a fixture
from tests.support.gate import Gate
from tests.support.terminal import BackgroundCommand, arbor, ask, eventually, processes

EVENTS = "SELECT position, hash, void FROM events ORDER BY position"


@pytest.fixture
def old_nats_server():
    folder = cache.root() / "programs" / "nats-server"  # where the release put it
    try:
        program = cache.ensure(folder, "bin/nats-server", partial(Debian("nats-server").unpack, final=folder))
    except Unavailable as reason:
        pytest.skip(f"apt has no nats-server: {reason}")
    if version(program) >= (2, 10):
        pytest.skip("this host's apt has no nats-server 2.9")
    return program


def cut_the_power(home):
    group = [process for process, _ in processes(home)]
    for number in signal.SIGSTOP, signal.SIGKILL:
        for process in group:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
    eventually(lambda: not processes(home))


@pytest.mark.timeout(600)
def test_its_unfinished_campaign_opens_whole_and_is_resumed_to_its_end(
    released_environment,  # noqa: F811
    old_nats_server,
    nats_server,
    arbor_home,
    tmp_path,
    monkeypatch,
):
    (tmp_path / "locks").mkdir()
    monkeypatch.setenv("ARBOR_LOCKS", str(tmp_path / "locks"))
    release = released_environment | {"ARBOR_NATS_SERVER": str(old_nats_server), "ARBOR_LOCKS": str(tmp_path / "locks")}
    gate = Gate(tmp_path / "gate")
    campaign = {
        "serve": {"command": gate.command("--batch", "1", "--token-ms", "12"), "stop": ["true"]},
        "workload": {"input_tokens": 8, "output_tokens": 8, "concurrency": 8, "requests": 8},
        "knobs": [{"flag": "--batch", "default": 1, "values": [8]}],
    }
    (file := tmp_path / "campaign.yaml").write_text(json.dumps(campaign))
    with BackgroundCommand(["run", file], tmp_path / "run.log", env=release):
        eventually(gate.held_servers, 120)
        gate.release()
        eventually(lambda: gate.launches() == 2 and gate.held_servers(), 120)
        written = ask("sql", EVENTS, env=release)
        cut_the_power(arbor_home)
    broker_log = arbor_home / "broker/nats.log"
    assert "Version:  2.9." in broker_log.read_text()

    assert ask("status")["status"] == "interrupted"
    assert "Version:  2.9." not in broker_log.read_text()
    gate.open()
    result = ask("resume", timeout=400)
    assert result["status"] == "finished"
    assert [(change["setting"], change["to"]) for change in result["changes"]] == [("--batch", "8")]
    assert ask("sql", EVENTS)[: len(written)] == written
    arbor("export", "--artifacts", "-o", export := tmp_path / "campaign.jsonl")
    arbor("audit", export)
