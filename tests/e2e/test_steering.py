"""`arbor steer` from a second terminal, with real services."""

import signal

from tests.support.deployment import Deployment
from tests.support.shared_host import SERIAL_FLAGS
from tests.support.terminal import arbor, ask, eventually


def test_a_running_an_interrupted_and_a_finished_campaign_are_steered(campaign_file, gate, background, tmp_path):
    knobs = [{"flag": "--precision", "default": "high", "values": ["high", "low"]}]
    run = background("run", campaign_file(*SERIAL_FLAGS, launches=3, knobs=knobs), "--json")
    eventually(gate.held_servers)
    steered = ask("steer", "--try", "--batch=8", "--launches", 7)
    assert (steered["steering"]["tries"], steered["budget"]["launches"]) == ([{"--batch": "8"}], 10)
    assert "--flag=value" in arbor("steer", "--try", "--batch", "sixteen", code=2).stderr
    eventually(lambda: "Steered: try --batch 8" in run.log())
    run.send_signal(signal.SIGINT)
    assert run.wait(timeout=120) == 130

    assert "continue with: arbor resume" in arbor("steer", "--ban", "--precision", "--launches", 4).stdout
    assert "you banned" in arbor("steer", "--try", "--precision low", code=2).stderr
    gate.open()
    assert [(change["setting"], change["to"]) for change in ask("resume")["changes"]] == [("--batch", "8")]

    assert "arbor resume" in arbor("steer", "--ban", "--batch", code=2).stderr
    assert "Rolled back: --batch 8" in arbor("steer", "--ban", "--batch", "--launches", 1).stdout
    assert ask("resume")["changes"] == []
    arbor("export", "-o", tmp_path / "steered.jsonl")
    assert "ban --precision" in arbor("audit", tmp_path / "steered.jsonl").stdout


def test_a_fleets_campaign_is_steered_by_an_operator_alone(campaign_file, background, tmp_path, monkeypatch):
    (folder := tmp_path / "fleet").mkdir()
    with Deployment(folder) as deployment:
        monkeypatch.setenv("ARBOR_CREDENTIALS", str(deployment.enroll("operator")))
        with background("run", campaign_file()) as run:
            eventually(lambda: "Waiting for" in run.log())
            told = arbor("steer", "--try", "--batch 8", "--budget", "1h").stdout
            assert "could not be checked" in told
            assert "arbor resume" not in told
            eventually(lambda: "Steered: try --batch 8; 1h more" in run.log())
        monkeypatch.setenv("ARBOR_CREDENTIALS", str(deployment.enroll("reader")))
        assert "needs the role operator" in arbor("steer", "--max-kl", 1, code=2).stderr
