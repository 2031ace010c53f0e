import pytest

from arbor_cli.view.explanation import explain, explanation
from arbor_schemas.knowledge import Knowledge, experience
from tests.support.sim import simulate
from tests.support.terminal import arbor, ask


@pytest.fixture(scope="module")
def state():
    return simulate().state


def test_knowledge_is_imported_once_searched_and_exported_whole(state, nats_server, tmp_path):
    known = Knowledge(format=1, experiences=(experience(state),))
    (file := tmp_path / "in.json").write_text("\ufeff" + known.model_dump_json())
    assert ask("knowledge", "import", file) == ask("knowledge", "import", file) == {"campaigns": ["sim"]}
    assert [row["finding"] for row in ask("knowledge", "search", "--graphs")] == ["crash"]
    arbor("knowledge", "export", "-o", tmp_path / "out.json")
    assert Knowledge.model_validate_json((tmp_path / "out.json").read_text()) == known


def test_a_foreign_file_is_not_imported(tmp_path, arbor_home):
    (file := tmp_path / "in.json").write_text('{"format": 2, "experiences": []}')
    assert "in.json: format" in arbor("knowledge", "import", file, code=2).stderr
    assert not list(arbor_home.iterdir())


def test_explain_shows_the_terms_the_rivals_and_the_votes(state, capsys):
    kept = state.path(state.baseline)[0]
    explain(state, kept)
    shown = capsys.readouterr().out
    assert all(text in shown for text in ("r_crash", "Rivals", "Trial", "the Critic's vote: approved"))
    assert explanation(state, kept)["scores"][0]["h"] == kept.opened.scores[0].h
    assert explanation(state, state.nodes[0])["scores"] == []
