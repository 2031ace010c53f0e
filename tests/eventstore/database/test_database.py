import re
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path

import duckdb
import pytest

from arbor_eventstore.bookmarks import Bookmark
from arbor_eventstore.database import replay, schema
from arbor_eventstore.database.cache import Cache
from arbor_eventstore.database.queries import BadQuery, Database
from arbor_eventstore.database.replay import Replays
from arbor_eventstore.database.schema import VIEWS
from arbor_eventstore.database.views import ROW_FUNCTIONS
from arbor_schemas import events as e
from arbor_schemas.analysis import metrics
from arbor_schemas.members import public_key
from arbor_schemas.settings import describe_region
from arbor_schemas.views.summary import node_rows, summary
from benchmarks.scale.long_log import grown
from tests.cli.report.campaigns import cramped, slow
from tests.support import script
from tests.support.sim import ROOT_SECRET, Campaign, typical_world

PAGE = (Path(__file__).parents[3] / "docs" / "sql.md").read_text(encoding="utf-8")
QUESTIONS = dict(re.findall(r"### (.*\?)\n\n```sql\n([^`]*)```", PAGE))
ROOT_KEY = public_key(ROOT_SECRET)


def profile(settings):
    return {"gemm": 0.7, "attention": 0.3} if settings["--batch"] == "8" else {"gemm": 0.4, "attention": 0.6}


def record_model_call(campaign, call, tokens, error=""):
    used = {"input_tokens": tokens, "microdollars": 1000 * tokens}
    event = e.ModelCalled(call=call, purpose="ideas", model="m", transcript="0", error=error, **used)
    campaign.must("orchestrator", e.TokensReserved(call=call, tokens=100), event)


class LaterCampaign(Campaign):
    def store(self, message):
        self.now = max(self.now, 1.9e9)
        return super().store(message)


def simulate(name, seed):
    campaign_class = LaterCampaign if seed else Campaign
    campaign = campaign_class(replace(typical_world(), profile=profile), seed=seed, name=name)
    campaign.must("operator", e.CampaignSteered(seconds=60, bans=("--other",)))
    record_model_call(campaign, "a", 30)
    record_model_call(campaign, "b", 12, "overloaded")
    forged = e.ModelCalled(call="c", purpose="ideas", model="m", transcript="0", input_tokens=999)
    assert campaign.say("orchestrator", forged)
    campaign.run().store((f"arbor.log.{name}.critic.Junk", b"\xff'); DROP TABLE nodes; --", ""))
    return campaign


def open_database(folder, *campaigns, root_key=ROOT_KEY, revoked=None, running=()):
    cache = Cache(folder)
    for campaign in campaigns:
        replays = Replays(root_key, revoked or {})
        for sequence, entry in enumerate(campaign.entries, 1):
            replays.add(sequence, entry)
        with cache.updating(Bookmark(1)) as db:
            replays.write(db)
    return Database(cache.file, lambda name: name in running)


def values(database, query):
    return [tuple(row.values()) for row in database.query(query).rows]


@pytest.fixture(scope="module")
def campaigns():
    return simulate("one", 0), simulate("two", 1)


@pytest.fixture(scope="module")
def database(campaigns, tmp_path_factory):
    return open_database(tmp_path_factory.mktemp("cache"), *campaigns)


def measured_trials(states):
    return [trial for state in states for trial in state.trials if trial.measurement]


def check_paid_off(rows, states):
    expected = [(round(s.result.gain.ratio, 2), s.launches, s.launches) for s in states]  # a launch takes a minute
    assert sorted((gain, launches, minutes) for _, gain, _, launches, minutes in rows) == sorted(expected)


def check_kept(rows, states):
    assert [settings for settings, *_ in rows] == [states[-1].nodes[node].settings for node in states[-1].keeps]
    assert rows and all(gain > 1 and voter == "critic" for _, gain, voter in rows)


def check_given_up(rows, states):
    assert {campaign for campaign, *_ in rows} == {"one", "two"}
    assert all("--precision low" in title and ratio > 1.5 and kl == 0.2 for _, title, ratio, kl in rows)


def check_failures(rows, states):
    assert rows == [
        ("profiler", [], "out_of_memory", sum(bool(t.measurement.failure) for t in measured_trials(states)))
    ]


def check_time_spent(rows, states):
    assert sorted(rows) == sorted(
        (p, n, n) for p, n in Counter(t.order.purpose for t in measured_trials(states)).items()
    )


def check_points(rows, states):
    assert {(row[2], row[5]) for row in rows} == {(4, True)}
    assert rows[0][:2] == ("one", 0) and rows[0][3] == pytest.approx(100, rel=0.1)


def check_slowest(rows, states):
    assert [row[:3] for row in rows] == [(name, side, 4) for name in ("one", "two") for side in ("before", "after")]
    before, after = rows[:2]
    assert before[3] / after[3] == pytest.approx(1.4 * 1.2, rel=0.1) == before[4] / after[4]


def check_bottleneck(rows, states):
    own = [row[1:] for row in rows if row[0] == "one"]
    assert (own[0], own[-1][1:]) == ((0, "gemm", 0.7), ("attention", 0.6))


def check_forbidden(rows, states):
    binding = [(s.id, motion.event) for s in states for motion in s.motions if motion.status == "accepted"]
    assert rows == sorted((name, describe_region(motion.region), motion.reason) for name, motion in binding)
    assert ("one", "--precision = low") in [row[:2] for row in rows]


def check_tokens(rows, states):
    assert rows == [("orchestrator", "ideas", 4, 84, 2, pytest.approx(0.084))]


def check_helpful(rows, states):
    assert rows[0] == ("custom", "--batch 32", 2, pytest.approx(1.3, abs=0.21))
    gains = Counter(f"{x.key} {x.value}" for state in states for x in state.lessons if x.kind == "gain")
    assert {title: count for _, title, count, _ in rows} == gains


CHECKS = [
    check_paid_off,
    check_kept,
    check_given_up,
    check_failures,
    check_time_spent,
    check_points,
    check_slowest,
    check_bottleneck,
    check_forbidden,
    check_tokens,
    check_helpful,
]  # in the order of the questions


@pytest.mark.parametrize(("question", "check"), list(zip(QUESTIONS, CHECKS, strict=True)))
def test_each_question_in_the_docs_gets_the_right_answer(question, check, campaigns, database):
    check(values(database, QUESTIONS[question]), [campaign.state for campaign in campaigns])


def test_the_docs_describe_each_column_as_the_database_does(database):
    columns = values(database, "SELECT table_name, column_name, comment FROM duckdb_columns() WHERE NOT internal")
    documented = [
        (view, *column)
        for view, section in re.findall(r"### `(\w+)`\n([^#]*)", PAGE)
        for column in re.findall(r"\| `(\w+)` \| \S+ \| (.*) \|", section)
    ]
    assert sorted(columns) == sorted(documented)
    assert values(database, "SELECT count(comment) FROM duckdb_views() WHERE NOT internal") == [(len(VIEWS),)]


def test_a_steering_is_a_row_and_the_spec_stays_as_it_was_written(database):
    query = "SELECT DISTINCT seconds, launches, max_kl, tries, bans, reopened, gain FROM steerings"
    assert values(database, query) == [(60, 0, None, [], ["--other"], False, None)]
    assert values(database, "SELECT DISTINCT (spec->>'$.budget.time')::DOUBLE FROM campaigns") == [(1e6,)]


def test_every_declared_view_has_a_row_function():
    assert {"events", *ROW_FUNCTIONS} == set(VIEWS)


def test_the_nodes_view_is_the_folded_tree(campaigns, database):
    rows = database.query("SELECT * EXCLUDE (campaign) FROM nodes WHERE campaign = 'one' ORDER BY id").rows
    assert rows == node_rows(campaigns[0].state)


def test_effects_and_lessons_have_the_results_figures(campaigns, database):
    effects = summary(campaigns[0].state, None)["effects"]
    expected = {(x["key"], x["value"], x["finding"], x["ratio"], x["low"], x["high"]) for x in effects}
    query = "SELECT setting, value, finding, ratio, ratio_low, ratio_high FROM {} WHERE campaign = 'one'"
    assert expected and expected == set(values(database, query.format("effects")))
    assert expected < set(values(database, query.format("lessons")))


def test_a_campaign_lists_its_untried_values_and_its_lighter_load(tmp_path):
    for name, campaign in ("cramped", cramped()), ("slow", slow()):
        expected = summary(campaign.state, None)
        folder = tmp_path / name
        folder.mkdir()
        rows = values(open_database(folder, campaign), "SELECT untried, lighter_load FROM campaigns")
        assert rows == [(expected["untried"], expected["lighter_load"])] != [({}, None)]


def test_every_message_is_an_event_and_a_void_one_has_its_reason(campaigns, database):
    rows = database.query("FROM events WHERE campaign = 'one' ORDER BY position").rows
    assert [row["hash"] for row in rows] == list(campaigns[0].ledger.hashes[1:])
    assert {row["position"]: row["reason"] for row in rows if row["void"]} == campaigns[0].ledger.voids
    assert rows[0]["body"]["spec"]["serve"]["engine"] == "custom" and rows[-1]["body"] is None


def test_requests_and_scores_agree_with_the_voters_arithmetic(campaigns, database):
    state = campaigns[0].state
    [(median,)] = values(database, "SELECT median(tpot) FROM requests WHERE (campaign, trial) = ('one', 0)")
    assert median == pytest.approx(metrics.latency(state.trials[0].measurement.runs[0], "tpot_p50"))
    chosen = values(database, "SELECT action, h FROM scores WHERE (campaign, node) = ('one', 1) AND chosen")
    assert chosen == [(score.action, score.h) for score in state.nodes[1].opened.scores]


def test_a_trial_has_its_profiler_and_devices_and_an_absurd_number_spoils_nothing(tmp_path):
    campaign = Campaign(typical_world())
    campaign.must("orchestrator", e.TrialOrdered(trial=0, node=0, purpose="calibrate", seed=10**50, seconds=9))
    campaign.must("profiler", e.WorkClaimed(work="trial/0", devices=("gpu-1",)))
    query = "SELECT profiler, devices, seed, t.seconds, status FROM trials t, campaigns"
    assert values(open_database(tmp_path, campaign, running=["sim"]), query) == [
        ("profiler", ["gpu-1"], None, None, "running")
    ]


def test_both_sides_of_a_refusal_and_of_a_motion_are_votes(tmp_path):
    campaign = Campaign(typical_world())
    node = script.add_node(campaign, {"--batch": "16"})
    proposal = script.compare(campaign, node)
    campaign.must("orchestrator", proposal)
    campaign.must("critic", e.ProposalRefused(proposal=0, evidence=proposal.trials[:1], reason="hot", retest=True))
    campaign.must("critic", script.motion(campaign, 0, {"--batch": "16"}))
    campaign.must("orchestrator", e.MotionDisputed(motion=0, reason="luck"))
    assert values(
        open_database(tmp_path, campaign), "SELECT vote, subject, node, reason FROM votes ORDER BY position"
    ) == [
        ("propose", "keep", node, None),
        ("retest", "keep", node, "hot"),
        ("raise", "motion", None, "x"),
        ("dispute", "motion", None, "luck"),
    ]


@pytest.mark.parametrize("cause", ["root_key", "revoked"])
def test_a_campaign_of_another_deployment_feeds_no_view_but_events(campaigns, tmp_path, cause):
    operator = campaigns[0].ledger.members["operator"].key
    options = {"root_key": public_key("22" * 32)} if cause == "root_key" else {"revoked": {operator: 0}}
    database = open_database(tmp_path, campaigns[0], **options)
    assert [view for view in VIEWS if values(database, f"FROM {view} LIMIT 1")] == ["events"]
    assert values(database, "FROM events WHERE NOT void") == []


def rows_of(db):
    return {view: sorted(map(repr, db.execute(f"FROM {view}").fetchall())) for view in VIEWS}


def add_to(db, entries):
    replays = Replays(ROOT_KEY, {})
    after = replays.resume(db, entries[0].campaign)
    for sequence, entry in enumerate(entries[after:], after + 1):
        replays.add(sequence, entry)
    replays.write(db)


def reopened():
    campaign = simulate("reopened", 2)
    campaign.must("operator", e.CampaignSteered(launches=12, max_kl=0.5, bans=("--fused",), reopen=True))
    for voter in "orchestrator", "critic":
        campaign.must(voter, e.WorkClaimed(work=voter))
    return campaign.run()


def empty_tables():
    return schema.connect().execute("".join(map(schema.create_table_sql, schema.TABLES)))


def test_rows_that_were_written_step_by_step_are_those_written_at_once(monkeypatch):
    monkeypatch.setattr(replay, "_ENTRIES_A_CHECKPOINT", 20)  # at every second step
    entries = reopened().entries
    stepwise = empty_tables()
    for step, end in enumerate(range(13, len(entries) + 13, 13)):
        add_to(stepwise, entries[:end])
        if step % 7 == 3 or end >= len(entries):
            at_once = empty_tables()
            add_to(at_once, entries[:end])
            assert rows_of(stepwise) == rows_of(at_once)


def test_a_new_event_unpacks_few_old_records(monkeypatch):
    campaign = grown(200)
    db = empty_tables()
    add_to(db, campaign.entries[:-3])
    pages, decompress = [], zlib.decompress
    monkeypatch.setattr(zlib, "decompress", lambda page: pages.append(page) or decompress(page))
    add_to(db, campaign.entries)
    assert len(pages) <= 6  # of 21: the first and the last of the nodes, the trials and their timelines
    assert db.execute("SELECT count(verdict) FROM trials").fetchall() == [(len(campaign.state.trials),)]


@pytest.mark.parametrize("name", ["it's.duckdb", "folder"])
def test_a_snapshot_holds_every_view_with_its_types(database, tmp_path, name):
    path = tmp_path / name
    database.save(path)
    with duckdb.connect(path if path.is_file() else ":memory:") as duck:
        for view in VIEWS:
            saved = duck.table(view) if path.is_file() else duck.read_parquet(str(path / f"{view}.parquet"))
            assert list(map(str, saved.types)) == [row[1] for row in values(database, f"DESCRIBE {view}")]
            assert [(len(saved),)] == values(database, f"SELECT count(*) FROM {view}") != [(0,)]


def test_columns_of_one_name_are_all_kept(database):
    assert database.query("SELECT 1 AS a, 2 AS a, 3 AS a").rows == [{"a": 1, "a_1": 2, "a_2": 3}]


@pytest.mark.parametrize("query", ["", "-- nothing", "SELEKT", "FROM nowhere", "DELETE FROM events", "\udcff"])
def test_a_bad_query_is_refused(database, query):
    with pytest.raises(BadQuery):
        database.query(query)
