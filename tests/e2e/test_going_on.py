"""`arbor resume --budget`, with real processes."""

import json

from tests.support.audit import export_and_audit
from tests.support.shared_host import SERIAL_FLAGS
from tests.support.terminal import arbor, ask, eventually


def test_a_finished_campaign_goes_on_with_a_specialist_of_its_own(campaign_file, gate, background, tmp_path):
    file = campaign_file(*SERIAL_FLAGS, launches=2)
    gate.open()
    first = ask("run", file)
    campaign = first["campaign"]
    assert (first["stop_reason"], first["gain"]) == ("launches", None)
    assert ask("sql", "SELECT status FROM campaigns") == [{"status": "finished"}]
    own = "serve", "specialist", "--campaign", campaign[:5], "--name", "own", "--command", "true"
    assert "--budget" in arbor(*own, code=2).stderr

    file.write_text(json.dumps(json.loads(file.read_text()) | {"goal": {"accuracy": {"max_kl": 0.5}}}))
    resume = background("resume", "--budget", "10m", "--launches", "20", "--json")
    eventually(lambda: "goes on from its answer" in resume.log())
    specialist = background(*own)
    second = resume.result()
    assert "goal.accuracy.max_kl" in resume.log()
    assert second["campaign"] == campaign and second["gain"]["low"] > 1
    assert second["launches"] == gate.launches()
    assert "--precision low" not in " ".join(second["best"]["command"])
    assert specialist.wait(30) == 0, specialist.log()

    steerings = ask("sql", "SELECT seconds, launches, reopened, best_node, first_trial FROM steerings")
    assert steerings == [{"seconds": 600, "launches": 20, "reopened": True, "best_node": 0, "first_trial": 2}]
    assert ask("sql", "SELECT gain FROM campaigns") == [{"gain": second["gain"]["ratio"]}]
    assert "own" in export_and_audit({}, campaign, tmp_path).state.specialists


def test_a_host_that_can_no_longer_serve_the_campaign_says_so_at_once(campaign_file, gate, tmp_path):
    (folder := tmp_path / "engine").mkdir()
    gate.open()
    ask("run", campaign_file(serve={"command": gate.command(), "cwd": str(folder)}, launches=1))
    folder.rmdir()
    assert "can no longer serve" in arbor("resume", "--budget", "1h", code=1).stderr
    assert ask("stop", "--now")["status"] == "finished"
