"""What a script sees of a campaign: its JSON, and its exit code."""

import json
import signal

import pytest

from tests.support.terminal import arbor, ask, eventually


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "--require", "gain,speed"], "takes any of"),
        (["run", "--require", ""], "takes any of"),
        (["run", "--require", "limits", "--require", "gain"], "no limits"),
        (["bench", "--require", "gain"], "use arbor compare"),
    ],
)
def test_a_requirement_that_cannot_be_shown_is_refused_before_any_launch(campaign_file, gate, words, message):
    assert message in arbor(*words, campaign_file(), code=2).stderr
    assert gate.launches() == 0


def test_sigterm_prints_the_campaign_which_passes_no_gate_until_it_has_finished(campaign_file, gate, background):
    run = background("run", campaign_file(launches=3, knobs=[]), "--json", "--require", "gain")
    eventually(gate.held_servers)
    run.send_signal(signal.SIGTERM)
    found = json.loads(run.communicate(timeout=120)[0])
    assert (run.returncode, found["status"], list(found["unmet"])) == (130, "interrupted", ["gain"])
    assert found["next_steps"][0]["command"] == f"arbor resume {found['campaign']}"
    assert "accuracy: the campaign has not finished" in arbor("status", "--require", "accuracy", code=4).stderr

    gate.open()
    assert ask("resume", "--require", "gain,accuracy", code=4)["unmet"] == {"gain": "no change was tried"}
    assert ask("status", "--require", "accuracy")["unmet"] == {}


def test_an_interruption_exits_130_though_its_reader_has_gone(campaign_file, gate, background):
    run = background("run", campaign_file(), "--json")
    eventually(gate.held_servers)
    run.stdout.close()
    run.send_signal(signal.SIGINT)
    assert run.wait(timeout=120) == 130, run.log()


def test_bench_prints_its_figures_and_exits_4_on_a_missed_limit(campaign_file, gate):
    gate.open()
    done = arbor("bench", campaign_file(goal={"limits": {"ttft_p95": "0.001ms"}}), "--require", "limits", code=4)
    assert "It misses the limits" in done.stdout
    assert "limits: ttft_p95 is" in done.stderr


def test_a_failed_campaign_shows_nothing_and_says_why_it_failed(campaign_file, gate):
    gate.open()
    complaint = arbor("run", campaign_file("--no-such-flag"), "--require", "gain", code=4).stderr
    assert "gain: the campaign failed" in complaint and "--no-such-flag" in complaint.partition("arbor: campaign")[2]
