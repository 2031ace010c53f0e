"""The replay of measured tables, and the peers that Arbor is compared with."""

import json

import pytest

from benchmarks.search import peers, table_file, tuners
from benchmarks.search.__main__ import main
from benchmarks.search.families import make_server
from benchmarks.search.peers import gp
from benchmarks.search.replay import Replay

SMALL = """\
batch size,kernel,speed
2,plain,50
1.0,plain,40
10,plain,
1,fused,60
2.0,fused,150
"""


@pytest.fixture
def write(tmp_path):
    def write(text=SMALL, name="small"):
        path = tmp_path / f"{name}.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return str(path)

    return write


def test_values_keep_their_first_spelling_and_numbers_go_by_size(write):
    table = table_file.read(write())
    assert table.ordered == {"--batch_size": ["1.0", "2", "10"], "--kernel": ["plain", "fused"]}
    assert table.knobs["--batch_size"] == ["2", "1.0", "10"]
    assert table.speed({"--batch_size": "1"}) == table.speed({"--batch_size": "1.0"}) == 40
    assert table.share({"--batch_size": "1", "--kernel": "fused"}) == pytest.approx(0.1)


def test_a_row_with_no_speed_and_a_combination_with_no_row_fail(write):
    table = table_file.read(write())
    assert not table.fault({})
    assert table.fault({"--batch_size": "10"})
    assert table.fault({"--batch_size": "10", "--kernel": "fused"})
    assert table.fault({"--batch_size": "3"})


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + SMALL,
        SMALL.replace("\n", "\r\n"),
        "\n" + SMALL.replace("\n", "\n\n") + " \n,,\n",
        SMALL.replace(",", " , "),
        SMALL + "2.00,FUSED,150.0\n",
    ],
    ids=["BOM", "CRLF", "blank lines", "spaces", "a row twice"],
)
def test_a_file_reads_the_same_however_it_was_saved(write, text):
    assert table_file.read(write(text)) == table_file.read(write())


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "line 1: the file is empty"),
        ("a,speed\n", "line 1: no row"),
        ("1,50\n2,60\n", "line 1: expected a header"),
        ("a;speed\n1;50\n", "line 1: expected a header"),
        ("speed,a\n50,1\n", "line 1: the speed must be the last"),
        ("a,a,speed\n1,1,50\n", "line 1: two columns"),
        ("a,speed\n1,\n2,60\n", "line 2: the first row is the default"),
        ("a,speed\n1,50\n\n2,3,60\n", "line 4: the header has 2 cells"),
        ("a,speed\n1,50\n,60\n", "line 3: 'a' has no value"),
        ("a,speed\n1,50\n#REF!,60\n", "line 3: 'a' has no value"),
        ("a,speed\n1,50\n2,fast\n", "line 3: the speed 'fast' is not a number"),
        ("a,speed\n1,50\n2,nan\n", "line 3: the speed 'nan' is not a number"),
        ("a,speed\n1,50\n2,-1\n", "line 3: the speed '-1' is negative"),
        ("a,speed\n1,50\n1.0,60\n", "line 3: line 2 gives this configuration another speed"),
        ('a,speed\n1,50\n"2,60\n3",70\n', "line 3: a quote"),
        (b"a,speed\n1,50\n\xe9,60\n", "line 3: this is not UTF-8"),
    ],
)
def test_a_bad_file_gets_one_line_that_says_where(write, capsys, text, complaint):
    with pytest.raises(SystemExit) as stop:
        main(["--table", write(text), "--seeds", "1"])
    output = capsys.readouterr()
    assert (stop.value.code, output.out, output.err.count("\n")) == (2, "", 1)
    assert complaint in output.err


def test_a_missing_file_is_named(tmp_path, capsys):
    with pytest.raises(SystemExit) as stop:
        main(["--table", str(tmp_path / "absent.csv"), "--seeds", "1"])
    assert stop.value.code == 2
    assert "absent.csv: No such file" in capsys.readouterr().err


def test_every_tuner_hands_back_the_best_row_and_leaves_nothing_else(write, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    main(["--table", write(), "--launches", "30", "--seeds", "1", "--json"])
    assert json.loads(capfd.readouterr().out) == {name: [150] for name in ("arbor", "random", "tpe", "gp", "smac")}
    assert [path.name for path in tmp_path.iterdir()] == ["small.csv"]


def test_several_tables_get_a_row_for_each_budget_and_a_mean(write, capsys):
    tables = "--table", write(), "--table", write("a,speed\n1,50\n", "flat")
    main([*tables, "--launches", "7", "--launches", "20", "--seeds", "1", "--only", "random"])
    lines = capsys.readouterr().out.splitlines()
    assert "| small | 7 | 0% (0%) |" in lines
    assert "| mean | 7 | 50% (50%) |" in lines
    assert "| mean | 20 | 100% (100%) |" in lines


@pytest.mark.parametrize("peer", peers.PEERS)
def test_a_peer_starts_from_the_default_and_pays_for_proof(peer, monkeypatch):
    server = make_server("cliffs", 0)
    launched = []
    monkeypatch.setattr(server, "fault", launched.append)
    peers.tune(peer, server, 0.01, 11, seed=0)
    assert len(launched) == 11 - peers.FINAL_LAUNCHES
    assert launched[0] == server.defaults


def test_the_gp_climbs_a_smooth_hill_without_a_repeat(write):
    rows = [f"{x},{y},{1000 - (x - 13) ** 2 - (y - 7) ** 2}" for x in range(20) for y in range(20)]
    table = table_file.read(write("\n".join(["x,y,speed", *rows])))
    objective = peers.Objective(table, noise=0, seed=0)
    gp.search(objective, 20, seed=0)
    assert len(dict(objective.launched)) == 20
    assert table.share(objective.best()) > 0.99


def test_knowledge_comes_from_the_same_system_on_other_hardware(write):
    table = table_file.read(write())
    earlier = table_file.read(write(SMALL.replace("1.0,", "1,"), "earlier"))
    assert earlier.with_spellings_of(table).knobs == table.knobs
    [[there]] = Replay(map, range(1), ("arbor",), 0.01, earlier).knowledge(table)
    [here] = tuners.learn(table.world(0.01), seed=0)
    assert there.context.hardware != here.context.hardware
    assert there.context.model_copy(update={"hardware": here.context.hardware}) == here.context
