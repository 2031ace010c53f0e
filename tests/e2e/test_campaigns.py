"""Whole campaigns through the `arbor` command: real processes, a real nats-server and the simulated server."""

import json
import signal
import sys

from tests.e2e.conftest import SERVER
from tests.support import manual
from tests.support.terminal import arbor, ask, eventually, processes, running

SECRET = "sk-0123456789abcdef-never-stored"
LAUNCHES = """
    SELECT json_array_length(body, '$.measurement.runs[0].samples') AS requests,
        (body->>'$.measurement.profile.source') IS NOT NULL AS profiled
    FROM events WHERE type = 'TrialFinished' ORDER BY position"""


def result_of(process, code=0):
    output, _ = process.communicate()
    assert process.returncode == code, process.said()
    return json.loads(output)


def follow_the_manual(folder):
    """Its commands that read a finished campaign."""
    root = ask("export", "-o", folder / "any.jsonl")["root"]
    for page in "docs/audit.md", "docs/report.md", "README.md":
        for words in manual.commands(manual.ROOT / page):
            if words[0] not in ("run", "ui", "verify"):
                smaller = {"FINGERPRINT": root, "120": "20"}
                arbor(*(smaller.get(word, word) for word in words), cwd=folder)


def test_a_campaign_keeps_the_gain_refuses_the_cheat_and_stores_no_secret(
    campaign_file, background, arbor_home, tmp_path
):
    run = background("run", campaign_file("--batch", "1", "--token-ms", "4", "--api-key", SECRET), "--json")
    eventually(lambda: "Trial 0" in run.said())
    second, status = background("resume"), background("status", "--json")
    assert second.wait() == 2 and "already running" in second.said()
    assert result_of(status)["status"] == "running"

    result = result_of(run)
    assert not processes(arbor_home)
    command = " ".join(result["best"]["command"])
    assert "--batch 8" in command and "--precision low" not in command and "${API_KEY}" in command
    assert result["gain"]["low"] <= result["gain"]["ratio"] <= result["gain"]["high"]
    assert result["counts"]["kept"] and result["launches"] <= 30

    assert ask("status") == result  # a fresh replay equals the live state
    assert any("--precision low" in node["title"] and node["outcome"] == "reverted" for node in ask("tree")["nodes"])
    assert ask("sql", "SELECT type, reason FROM events WHERE void AND type != 'ActionsOffered'") == []
    assert '--api-key "${API_KEY:?}"' in arbor("resume").stdout
    follow_the_manual(tmp_path)
    assert SECRET not in run.said()
    assert not [path for path in arbor_home.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


def test_a_slow_original_gets_fewer_requests_and_no_launch_goes_to_a_profile_alone(campaign_file):
    command = [sys.executable, SERVER, "--port", "{port}", "--batch", "1", "--token-ms", "5"]
    file = campaign_file(
        serve={"command": command, "stop": ["true"]},  # with `stop`, other tests' use of the processor is not judged
        workload={"input_tokens": 8, "output_tokens": 8, "concurrency": 8, "requests": 2000},  # 80 s of the original
        budget={"time": "2m", "launches": 12},
        knobs=[{"flag": "--batch", "default": 1, "values": [1, 8]}],
    )
    result = ask("run", file)
    assert "--batch 8" in " ".join(result["best"]["command"]) and result["gain"]["low"] > 1
    launches = ask("sql", LAUNCHES)
    assert 8 <= result["lighter_load"] < 200
    assert {launch["requests"] for launch in launches} == {result["lighter_load"]}
    assert [launch["profiled"] for launch in launches[:2]] == [False, True]


def test_a_baseline_that_cannot_start_exits_1_with_its_lines(campaign_file):
    said = arbor("run", campaign_file("--no-such-flag"), code=1).stderr
    assert "unrecognized arguments: --no-such-flag" in said.partition("The server's log says:")[2]


def test_ctrl_c_stops_everything_and_resume_spends_only_the_rest(campaign_file, background, arbor_home):
    run = background("run", campaign_file(launches=5))
    eventually(lambda: "Trial 0" in run.said() and running(arbor_home, SERVER))
    run.send_signal(signal.SIGINT)
    assert run.wait() == 130
    assert not processes(arbor_home)
    before = ask("status")
    assert before["status"] == "interrupted" and f"arbor resume {before['campaign']}" in run.said()
    after = ask("resume", before["campaign"][:4])
    assert after["status"] == "finished" and before["launches"] < after["launches"] <= 5


def test_no_server_outlives_a_killed_profiler_or_a_killed_group(campaign_file, background, arbor_home):
    run = background("run", campaign_file("--mode", "hang-start"))
    first = eventually(lambda: running(arbor_home, SERVER, "hang-start"))
    running(arbor_home, "serve", "profiler")[0].kill()
    eventually(lambda: not set(first) & set(running(arbor_home, SERVER)))
    eventually(lambda: running(arbor_home, SERVER, "hang-start"))  # under a new profiler
    run.kill()
    eventually(lambda: not processes(arbor_home))


def test_stop_from_a_second_terminal_gives_both_the_result(campaign_file, background):
    run = background("run", campaign_file("--mode", "hang-start"), "--json")
    eventually(lambda: "Found" in run.said())
    result = ask("stop")
    assert result == result_of(run)
    assert (result["status"], result["stop_reason"], result["gain"]) == ("finished", "stopped", None)


def test_a_short_campaign_on_llama_cpp(llama_server, smol_model, tmp_path):
    campaign = {
        "serve": {"command": ["llama-server", "-m", str(smol_model)]},
        "workload": {"input_tokens": 4, "output_tokens": 4, "concurrency": 2, "requests": 4},
        "budget": {"launches": 2},
    }
    (path := tmp_path / "smol.yaml").write_text(json.dumps(campaign))
    result = ask("run", path)
    assert result["status"] == "finished" and str(smol_model) in result["best"]["command"]
    trials = ask("sql", "SELECT verdict, throughput, kl FROM trials ORDER BY id")
    assert [trial["verdict"] for trial in trials] == ["sound", "sound"]
    assert all(trial["throughput"] > 0 for trial in trials) and trials[1]["kl"] < 0.01
