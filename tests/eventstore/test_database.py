import pytest

from arbor_eventstore.database import BadQuery, Database
from arbor_schemas.summary import node_rows
from tests.support.sim import simulate


@pytest.fixture(scope="module")
def campaign():
    campaign = simulate()
    campaign.store(("arbor.log.sim.critic.Junk", b"\xff'); DROP TABLE nodes; --", ""))
    return campaign


@pytest.fixture(scope="module")
def database(campaign):
    return Database(campaign.entries, {"sim": campaign.ledger})


def test_the_nodes_table_is_the_folded_tree(campaign, database):
    assert database.tree("sim") == node_rows(campaign.state)


def test_every_message_is_an_event_and_a_void_one_has_its_reason(campaign, database):
    rows = database.query("SELECT position, type, void, reason, hash FROM events ORDER BY position").rows
    assert [row["hash"] for row in rows] == list(campaign.ledger.hashes[1:])
    assert [(row["type"], row["reason"]) for row in rows if row["void"]] == [("Junk", "unparsable")]


def test_figures_are_typed_and_bodies_can_be_searched(campaign, database):
    [row] = database.query("""
        SELECT gain, status, (SELECT count(*) FROM trials WHERE seconds > 0) AS measured,
            (SELECT max(kl) FROM trials WHERE verdict = 'harmful') AS kl,
            (SELECT body->>'$.spec.serve.engine' FROM events WHERE position = 1) AS engine
        FROM campaigns""").rows
    state = campaign.state
    assert list(row.values()) == [state.result.gain.ratio, "finished", state.launches, 0.2, "custom"]


def test_columns_of_one_name_are_all_kept(database):
    assert database.query("SELECT 1 AS a, 2 AS a, 3 AS a").rows == [{"a": 1, "a_1": 2, "a_2": 3}]


@pytest.mark.parametrize("query", ["", "-- nothing", "SELEKT", "SELECT * FROM nowhere", "SELECT 'a'::INT", "\udcff"])
def test_a_bad_query_is_refused(database, query):
    with pytest.raises(BadQuery):
        database.query(query)
