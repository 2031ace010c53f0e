"""`arbor steer` from a second terminal, with real services."""

import signal

from tests.support.terminal import arbor, ask, eventually


def test_a_running_an_interrupted_and_a_finished_campaign_are_steered(campaign_file, gate, background):
    knobs = [{"flag": "--precision", "default": "high", "values": ["high", "low"]}]
    run = background("run", campaign_file(launches=3, knobs=knobs), "--json")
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
    assert ask("audit")["ok"]

    assert "arbor resume" in arbor("steer", "--ban", "--batch", code=2).stderr
    assert "Rolled back: --batch 8" in arbor("steer", "--ban", "--batch", "--launches", 1).stdout
    assert ask("resume")["changes"] == []
