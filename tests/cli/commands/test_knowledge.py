import json

import pytest

from arbor_cli.commands.history import knowledge
from arbor_cli.view.explanation import as_json, print_explanation
from arbor_schemas.views.knowledge import Knowledge, experience
from arbor_schemas.views.summary import summary
from tests.support import script
from tests.support.sim import Campaign, simulate, typical_world
from tests.support.terminal import arbor, ask


@pytest.fixture(scope="module")
def state():
    return simulate().state


def test_knowledge_is_imported_once_searched_and_exported_whole(state, nats_server, tmp_path):
    known = Knowledge(format=1, experiences=(experience(state),))
    file = tmp_path / "in.json"
    file.write_text("\ufeff" + known.model_dump_json())
    assert ask("knowledge", "import", file) == ask("knowledge", "import", file) == {"campaigns": ["sim"]}
    assert [row["finding"] for row in ask("knowledge", "search", "--graphs")] == ["crash"]
    arbor("knowledge", "export", "-o", tmp_path / "out.json")
    assert Knowledge.model_validate_json((tmp_path / "out.json").read_text()) == known


def test_a_foreign_file_is_not_imported(tmp_path, arbor_home):
    file = tmp_path / "in.json"
    file.write_text('{"format": 2, "experiences": []}')
    assert "in.json: format" in arbor("knowledge", "import", file, code=2).stderr
    assert not list(arbor_home.iterdir())


def listed(state, monkeypatch, capsys, in_json=False):
    monkeypatch.setattr(knowledge, "load_knowledge", lambda home: Knowledge(format=1, experiences=(experience(state),)))
    knowledge.show([], in_json)
    return capsys.readouterr().out


def stepped():
    """It keeps a path on which a setting is made, and then taken back."""
    campaign = Campaign(typical_world())
    script.launch(campaign, 0, "calibrate")
    first = script.add_node(campaign, {"--colour": "blue", "--batch": "32"})
    script.launch(campaign, first)
    last = script.add_node(campaign, {"--colour": None}, parent=first)
    script.launch(campaign, last)
    proposal = script.compare(campaign, last)
    campaign.must("orchestrator", proposal)
    campaign.must("critic", script.approval(proposal))
    return campaign.state


def test_knowledge_gives_the_results_own_figures(state, monkeypatch, capsys):
    table = listed(state, monkeypatch, capsys)
    assert state.result.effects and all(effect.effect_text in table for effect in state.result.effects)
    rows = {row["change"]: row for row in json.loads(listed(state, monkeypatch, capsys, in_json=True))}
    for effect in summary(state, None)["effects"]:
        row = rows[f"{effect['key']} {effect['value']}"]
        assert all(row[name] == round(effect[name], 3) for name in ("ratio", "low", "high"))


def test_an_open_campaigns_steps_are_shown_as_settings_and_without_the_gain_of_their_path(monkeypatch, capsys):
    rows = json.loads(listed(stepped(), monkeypatch, capsys, in_json=True))
    assert [row["change"] for row in rows] == ["--colour blue, --batch 32", "--colour red"]
    assert f"{script.GAIN.ratio:.2f}x" not in str([row["reason"] for row in rows])


def test_explain_shows_the_score_and_its_rivals(state, capsys):
    node = next(node for node in state.nodes if node.opened and node.opened.rivals)
    print_explanation(state, node)
    shown = capsys.readouterr().out
    assert all(text in shown for text in ("r_crash", "Chosen:", "Rivals:", node.opened.rivals[0].action, "Trial"))
    assert [score["h"] for score in as_json(state, node)["scores"]] == [node.opened.scores[0].h]
    assert as_json(state, state.nodes[0])["scores"] == []


def test_explain_gives_a_keeps_gain_only_to_the_end_of_its_path(capsys):
    state = stepped()
    for node in state.path(state.baseline):
        print_explanation(state, node)
        shown = capsys.readouterr().out
        assert "the Critic's vote: approved" in shown and "as it was" not in shown
        assert (str(script.GAIN) in shown) == (node.id == state.baseline)
