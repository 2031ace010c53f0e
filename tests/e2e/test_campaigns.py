"""Whole campaigns through the `arbor` command: real processes, a real nats-server and the simulated server."""

import json
import signal

from tests.support import manual
from tests.support.shared_host import SERIAL_FLAGS
from tests.support.terminal import arbor, ask, eventually, find_processes, processes

SECRET = "sk-0123456789abcdef-never-stored"
LAUNCHES = """
    SELECT json_array_length(body, '$.measurement.runs[0].samples') AS requests,
        (body->>'$.measurement.profile.source') IS NOT NULL AS profiled
    FROM events WHERE type = 'TrialFinished' ORDER BY position"""


def run_the_manuals_commands(folder):
    """Those that read a finished campaign."""
    fingerprint = ask("export", "-o", folder / "any.jsonl")["root"]
    substitutes = {"FINGERPRINT": fingerprint, "120": "20"}  # this log is shorter than the manual's
    for page in "docs/audit.md", "docs/report.md", "README.md":
        for words in manual.commands(manual.ROOT / page):
            if words[0] not in ("run", "ui", "verify"):
                arbor(*(substitutes.get(word, word) for word in words), cwd=folder)


def test_a_campaign_keeps_the_gain_refuses_the_cheat_and_stores_no_secret(
    campaign_file, gate, background, arbor_home, tmp_path
):
    gate.open()
    run = background("run", campaign_file(*SERIAL_FLAGS, "--api-key", SECRET), "--json")
    result = run.result()
    assert not processes(arbor_home)
    command = " ".join(result["best"]["command"])
    assert "--batch 8" in command
    assert "--precision low" not in command
    assert "${API_KEY}" in command
    assert result["gain"]["low"] > 1
    assert result["counts"]["kept"] == 1
    assert result["launches"] == gate.launches()

    assert ask("status") == result  # a fresh replay equals the live state
    cheats = [node for node in ask("tree")["nodes"] if "--precision low" in node["title"]]
    assert {node["outcome"] for node in cheats} == {"reverted"}
    assert ask("sql", "SELECT type, reason FROM events WHERE void AND type != 'ActionsOffered'") == []
    assert '--api-key "${API_KEY:?}"' in arbor("resume").stdout
    run_the_manuals_commands(tmp_path)
    assert SECRET not in run.log()
    assert not [path for path in arbor_home.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


def test_a_slow_original_gets_fewer_requests_and_no_launch_goes_to_a_profile_alone(campaign_file, gate):
    gate.open()
    command = gate.command("--batch", "1", "--token-ms", "5")
    file = campaign_file(
        serve={"command": command},
        workload={"input_tokens": 8, "output_tokens": 8, "concurrency": 8, "requests": 2000},  # 80 s of the original
        budget={"time": "2m", "launches": 12},
        knobs=[{"flag": "--batch", "default": 1, "values": [1, 8]}],
    )
    result = ask("run", file)
    assert "--batch 8" in " ".join(result["best"]["command"])
    assert result["gain"]["low"] > 1
    assert 8 <= result["lighter_load"] < 200
    launches = ask("sql", LAUNCHES)
    assert {launch["requests"] for launch in launches} == {result["lighter_load"]}
    assert [launch["profiled"] for launch in launches[:2]] == [False, True]


def test_a_baseline_that_cannot_start_exits_1_with_its_lines(campaign_file, gate):
    gate.open()
    message = arbor("run", campaign_file("--no-such-flag"), code=1).stderr
    assert "unrecognized arguments: --no-such-flag" in message.partition("The server's log says:")[2]


def test_ctrl_c_stops_everything_and_resume_spends_only_the_rest(campaign_file, gate, background, arbor_home):
    run = background("run", campaign_file(launches=3))
    eventually(gate.held_servers)
    gate.release()
    eventually(lambda: gate.launches() == 2)
    run.send_signal(signal.SIGINT)
    assert run.wait() == 130
    assert not processes(arbor_home)
    interrupted = ask("status")
    assert (interrupted["status"], interrupted["launches"]) == ("interrupted", 2)
    assert f"arbor resume {interrupted['campaign']}" in run.log()

    gate.open()
    finished = ask("resume", interrupted["campaign"][:4])
    assert finished["status"] == "finished"
    assert finished["launches"] == gate.launches() == 3


def test_no_server_outlives_a_killed_profiler_or_a_killed_command(campaign_file, gate, background, arbor_home):
    run = background("run", campaign_file())
    [server] = eventually(gate.held_servers)
    [profiler] = find_processes(arbor_home, "serve", "profiler")
    profiler.kill()
    eventually(lambda: server not in gate.servers())
    eventually(gate.held_servers)  # under a new profiler
    run.kill()
    eventually(lambda: not processes(arbor_home))


def test_a_second_terminal_sees_the_campaign_cannot_resume_it_and_can_stop_it(campaign_file, gate, background):
    run = background("run", campaign_file(), "--json")
    eventually(gate.held_servers)
    assert ask("status")["status"] == "running"
    assert "already running" in arbor("resume", code=2).stderr
    result = ask("stop")
    assert result == run.result()
    assert (result["status"], result["stop_reason"], result["gain"]) == ("finished", "stopped", None)


def test_a_short_campaign_on_llama_cpp(llama_server, smol_model, tmp_path):
    campaign = {
        "serve": {"command": ["llama-server", "-m", str(smol_model)]},
        "workload": {"input_tokens": 4, "output_tokens": 4, "concurrency": 2, "requests": 4},
        "budget": {"launches": 2},
    }
    path = tmp_path / "smol.yaml"
    path.write_text(json.dumps(campaign))
    result = ask("run", path)
    assert result["status"] == "finished"
    assert str(smol_model) in result["best"]["command"]
    trials = ask("sql", "SELECT verdict, kl FROM trials ORDER BY id")
    assert [trial["verdict"] for trial in trials] == ["sound", "sound"]
    assert trials[1]["kl"] < 0.01
