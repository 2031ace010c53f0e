"""The Python API, as a program that hosts it sees it. `test_walkthrough.py` takes it from a plan to a deployment."""

import asyncio
import logging
import signal
import subprocess
import sys
from datetime import timedelta

import pytest

import arbor_inference as arbor
from tests.support.deployment import Deployment
from tests.support.terminal import ask, eventually, processes
from tests.support.typed import mismatches


def host_settings():
    return [signal.getsignal(number) for number in signal.valid_signals()], list(logging.root.handlers)


def test_a_run_is_followed_and_gives_what_the_command_line_prints(campaign_file, gate, monkeypatch, capfd):
    monkeypatch.setenv("FORCE_COLOR", "1")  # as in a notebook
    settings = host_settings()
    with arbor.run(campaign_file(launches=1), budget=timedelta(minutes=7)) as run:
        assert "of 7m" in next(line for line in run.follow() if line.startswith("Left"))
        with pytest.raises(TimeoutError):
            run.wait(timeout=0)
        assert run.status()["status"] == "running"
        gate.open()
        lines = list(run.follow())
        result = run.wait()
    assert run.id in lines[0]
    assert (result["campaign"], result["status"], result["launches"]) == (run.id, "finished", 1)
    assert result == ask("status")
    assert mismatches(result, arbor.Result) == []
    assert host_settings() == settings
    assert capfd.readouterr() == ("", "")

    with arbor.resume(run.id[:4]) as ended:
        assert (ended.id, ended.wait()) == (run.id, result)


def test_a_steered_run_that_shows_no_gain_raises_and_can_be_given_more_launches(campaign_file, gate):
    with arbor.run(campaign_file(launches=1), require=["gain"], knowledge=False) as run:
        eventually(gate.held_servers)  # a try can be held against a ban only once the host has been surveyed
        bans = ["--precision=low", "FUSED"]
        steered = run.steer(try_="--batch 4", ban=bans, budget=timedelta(seconds=90), max_kl=0.02)
        assert (steered["max_kl"], mismatches(steered, arbor.Steering)) == (0.02, [])
        with pytest.raises(arbor.BadInput, match="--precision"):
            run.steer(try_=["--precision=low"])
        gate.open()
        with pytest.raises(arbor.NotShown):  # or a program that only follows would pass the gate
            list(run.follow())
        with pytest.raises(arbor.NotShown, match="gain") as refusal:
            run.wait()
    result = refusal.value.result
    assert (list(result["unmet"]), mismatches(result, arbor.Result)) == (["gain"], [])
    [steering] = result["steerings"]
    assert (steering["tries"], len(steering["bans"])) == ([{"--batch": "4"}], 2)
    assert (steering["seconds"], steering["max_kl"]) == (90, 0.02)

    with arbor.resume(run.id, launches=7) as resumed:
        assert resumed.status()["status"] == "running"


def test_a_campaign_stays_the_same_when_a_later_one_takes_its_name(campaign_file, gate):
    gate.open()
    file = campaign_file(launches=1, name="nightly")
    first = arbor.run(file).wait()["campaign"]
    campaign = arbor.Campaign("nightly")
    with arbor.run(file):
        assert campaign.id == campaign.status()["campaign"] == first


def test_edits_that_resume_does_not_apply_are_warned_of(campaign_file, gate):
    gate.open()
    campaign = arbor.run(campaign_file(launches=1)).wait()["campaign"]
    campaign_file(launches=1, goal={"accuracy": {"max_kl": 0.001}})
    with pytest.warns(UserWarning, match="goal.accuracy.max_kl"):
        result = arbor.resume(campaign).wait()
    assert mismatches(result, arbor.Result) == []


@pytest.mark.parametrize("call", [arbor.Campaign, arbor.resume])
def test_an_empty_id_does_not_mean_the_latest_campaign(call):
    with pytest.raises(arbor.BadInput, match="ID or name"):
        call("")


async def test_a_cancelled_task_leaves_nothing_running_and_the_campaign_goes_on_later(campaign_file, gate, arbor_home):
    run = await asyncio.to_thread(arbor.run, campaign_file())

    async def tune():
        with run:
            await asyncio.to_thread(run.wait)

    task = asyncio.create_task(tune())
    await asyncio.to_thread(eventually, gate.held_servers)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not processes(arbor_home)
    with pytest.raises(arbor.Interrupted, match=f"arbor resume {run.id}"):
        run.wait()

    with arbor.resume(run.id) as resumed:
        assert resumed.stop(now=True) == resumed.wait()


def test_nothing_outlives_a_killed_program(campaign_file, gate, arbor_home):
    program = "import sys, arbor_inference; arbor_inference.run(sys.argv[1]).wait()"
    with subprocess.Popen([sys.executable, "-c", program, campaign_file()]) as host:
        eventually(gate.held_servers)
        host.kill()
    eventually(lambda: not processes(arbor_home))


def test_a_fleets_campaign_carries_on_after_the_block(tmp_path, monkeypatch):
    with Deployment(tmp_path) as deployment:
        monkeypatch.setenv("ARBOR_CREDENTIALS", str(deployment.enroll("operator")))
        with arbor.run(["elsewhere", "--port", "{port}"]) as run:
            run.steer(launches=3)
        result = run.status()
    assert (result["status"], len(result["steerings"])) == ("running", 1)


def test_a_failed_original_raises_with_its_lines_and_the_result(gate):
    gate.open()
    with arbor.run(gate.command("--no-such-flag")) as run, pytest.raises(arbor.Failed) as failure:
        run.wait()
    assert "unrecognized arguments: --no-such-flag" in str(failure.value)
    assert failure.value.result["status"] == "failed"
    assert mismatches(failure.value.result, arbor.Result) == []


def test_bad_input_raises_at_once_with_the_commands_message(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "--help").write_text("serve: {comand: server}")
    with pytest.raises(arbor.BadInput, match="comand") as refusal:
        arbor.run("--help")
    assert refusal.value.result is None
    with pytest.raises(arbor.BadInput, match=r"^no campaigns yet"):
        arbor.Campaign("--help")
