import asyncio
import hashlib
import json
import random
from dataclasses import replace

import pytest

from arbor_cli.commands import output
from arbor_cli.commands.exports import auditing
from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_eventstore.export import lines as codec
from arbor_eventstore.export import writing
from arbor_eventstore.export.audit import audit
from arbor_eventstore.export.reading import parse, read
from arbor_eventstore.log import SIGNATURE
from arbor_schemas import events as e
from arbor_schemas.analysis import evidence, large_runs
from arbor_schemas.errors import BadInput, Failed
from arbor_schemas.members import Revocation, fingerprint, public_key
from arbor_schemas.protocol.author import Author, Message
from arbor_schemas.protocol.fold import parse as parse_entry
from arbor_schemas.telemetry import Telemetry
from arbor_schemas.views.summary import node_rows
from tests.cli.report.campaigns import slow
from tests.support import script
from tests.support.audit import export_and_audit
from tests.support.sim import ROOT_SECRET, Campaign, author, typical_world
from tests.support.terminal import arbor, ask
from tests.support.world import World, accuracy_loss, each_sample

READER = author("reader").identity
ROOT = fingerprint(public_key(ROOT_SECRET))
JUNK = [b"\xff\xfe", b"", b'{"a":\n1}', b'{"a":NaN}', '{"a":"\x9b2J\u2028"}'.encode(), b"[" * 5000, b'{} ,"event":{}']


def lie(campaign, who, seen=3):
    """A member signs a history that never was."""
    hashes = campaign.ledger.hashes[:seen].append("f" * 64)
    message = who.write(campaign.ledger.replace(hashes=hashes), e.WorkClaimed(work="survey"))
    assert campaign.store(message) == "cites another history"


@pytest.fixture(scope="module")
def with_junk():
    """A whole campaign, with junk, a forgery, a repeat and false citations, in the middle and at the end."""
    campaign = Campaign(typical_world(), launches=24)
    for until in (lambda state: len(state.trials) > 2), (lambda state: state.result):
        campaign.run(until)
        for junk in JUNK:
            campaign.store(Message("arbor.log.sim.\x1b[2J", junk, "\x1b]0;x\x07"))
        campaign.say(author("critic", root="22" * 32), e.ProposalApproved(proposal=0, trials=()))
        campaign.store(Message(*(getattr(campaign.entries[2], name) for name in Message._fields)))
        lie(campaign, author("profiler", "liar"))
        lie(campaign, author("specialist", "accomplice"))
    assert campaign.state.keeps and campaign.state.result.gain
    return campaign


def exported(entries, exporter=READER, artifacts=None):
    return list(writing.export("sim", entries, exporter, artifacts))


def verdict(lines, root=None):
    return audit(parse("".join(line + "\n" for line in lines)), root)


@pytest.fixture
def file(with_junk, tmp_path):
    output.save(exported(with_junk.entries), tmp_path / "sim.jsonl")
    return tmp_path / "sim.jsonl"


def test_an_export_gives_back_every_byte_and_is_safe_to_print(with_junk):
    lines = exported(with_junk.entries)
    found = verdict(lines)
    assert found.export.entries == [replace(entry, time=round(entry.time, 6)) for entry in with_junk.entries]
    assert [json.loads(line)["position"] for line in lines] == list(range(1, len(with_junk.entries) + 1))
    assert json.loads(lines[0])["event"]["type"] == "CampaignStarted"
    assert all(line.isprintable() for line in lines)


def test_true_voids_are_listed_and_fail_nothing(with_junk, file, capsys):
    assert auditing.audit(str(file), ROOT.upper(), json=True) == 0
    found = json.loads(capsys.readouterr().out)
    assert {void["line"]: void["reason"] for void in found["voids"]} == dict(with_junk.ledger.voids)
    assert [made["node"] for made in found["decisions"]] == [*with_junk.state.keeps, with_junk.state.result.node]
    assert (found["root"], found["decisions"][-1]["gain"]) == (ROOT, with_junk.state.result.gain.model_dump())


def flip(data, rng):
    at = rng.randrange(len(data) or 1)
    return data[:at] + bytes([(data[at] if data else 0) ^ 1]) + data[at + 1 :]


def tampered(rows, at, kind, rng):
    """`rows` are (line, bytes) pairs. The first to differ afterwards is the one at `at`."""
    rows, (line, data) = list(rows), rows[at]
    other = rng.randrange(at + 1, len(rows)) if at + 1 < len(rows) else 0
    edits = {"time": line.time + 1e-3, "subject": line.subject + "x", "signature": "00" + line.signature}
    if kind in edits:
        rows[at] = line.model_copy(update={kind: round(edits[kind], 6) if kind == "time" else edits[kind]}), data
    elif kind == "bytes":
        rows[at] = line, flip(data, rng)
    elif kind == "delete":
        del rows[at]
    elif kind == "insert":
        rows.insert(at, rng.choice([rows[other], (line, b"junk")]))
    else:
        rows[at], rows[other] = rows[other], rows[at]
    return rows


def recomputed(rows):
    """All that someone without a key can put right."""
    running, header = "", next((line.header for line, _ in rows if line.header), None)
    for position, (line, data) in enumerate(rows, 1):
        running = line.entry(data).running_hash(running)
        fields = {"position": position, "hash": running, "header": header if position == 1 else None}
        yield line.model_copy(update=fields), data


KINDS = ["time", "subject", "signature", "bytes", "delete", "insert", "swap"]


@pytest.mark.parametrize("kind", KINDS)
def test_any_tampering_is_pinned_to_its_line_even_with_the_hashes_recomputed(with_junk, kind):
    rng, rows = random.Random(kind), [codec.decode(line) for line in exported(with_junk.entries)]
    last = len(rows) - (2 if kind in ("delete", "swap") else 1)
    for at in (0, last, rng.choice(sorted(with_junk.ledger.voids)[:-1]) - 1, *rng.sample(range(last), 3)):
        changed = tampered(rows, at, kind, rng)
        for version in changed, recomputed(changed):
            assert parse("".join(codec.encode(*row) + "\n" for row in version)).flaw.line == at + 1


def test_no_character_of_a_line_can_be_changed(with_junk):
    first, second = exported(with_junk.entries[:2])
    for at in random.Random(0).sample(range(len(first)), 400):
        edited = first[:at] + ("7" if first[at] != "7" else "8") + first[at + 1 :]
        assert parse(f"{edited}\n{second}\n").flaw.line == 1, edited
    assert verdict([first.replace('"events":2', '"events":0'), second]).flaw.line == 1
    assert verdict([first, second, second]).flaw.line == 3
    assert verdict([first.replace('"time"', '"note":"trust me","time"', 1), second]).flaw.line == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_member_who_seals_a_rewritten_log_is_exposed_by_the_others(kind):
    rng, campaign = random.Random(kind), Campaign(typical_world()).run(lambda state: len(state.trials) > 4)
    rows = [codec.decode(line) for line in exported(campaign.entries)]
    for at in (0, *rng.sample(range(1, len(rows) - 8), 3)):
        found = verdict(exported([line.entry(data) for line, data in tampered(rows, at, kind, rng)]))
        assert found.flaw.line in (at, at + 1)  # the edit may have destroyed the only citation of the line before


def test_one_false_citation_does_not_fail_a_running_campaign():
    campaign = Campaign(typical_world()).run(lambda state: state.trials)
    lie(campaign, author("profiler", "liar"))
    campaign.run(lambda state: len(state.trials) > 3)
    for seen in 2, campaign.ledger.position:
        lie(campaign, campaign.authors["critic"], seen)
    assert verdict(exported(campaign.entries)).verdict == "unfinished"


def test_only_a_member_in_good_standing_can_export(with_junk):
    assert verdict(exported(with_junk.entries, author("reader", root="22" * 32).identity)).flaw.line == 1
    assert ROOT in verdict(exported(with_junk.entries), root="0" * 32).flaw.reason
    campaign = Campaign(typical_world())
    revocation = Revocation.issue(ROOT_SECRET, READER.certificate.key)
    campaign.must("operator", e.MemberRevoked(root_key=READER.root_key, revocation=revocation))
    assert "revoked" in verdict(exported(campaign.entries)).flaw.reason


@pytest.mark.parametrize(
    ("speed", "fault", "honest", "objection"),
    [(2, None, False, "the samples give"), (1, None, True, "reaches down"), (2, accuracy_loss(), True, "KL 0.2")],
)
def test_two_votes_do_not_make_a_false_keep_true(speed, fault, honest, objection):
    campaign = Campaign(World({"--x": ["a", "b"]}, lambda s: speed if s["--x"] == "b" else 1))
    campaign.run(lambda state: state.reference and not any(trial.pending for trial in state.trials))
    campaign.world.fault = lambda settings, trial: fault if trial.settings else None
    proposal = script.compare(campaign, script.add_node(campaign, {"--x": "b"}), pairs=4)
    if honest:
        gain = evidence.confirmation_gain(campaign.state, campaign.state.comparisons[-1])
        proposal = proposal.model_copy(update={"gain": gain})
    campaign.must("orchestrator", proposal)
    campaign.must("critic", script.approval(proposal))
    flaw = verdict(exported(campaign.entries)).flaw
    assert flaw.line == campaign.ledger.position - 1 and objection in flaw.reason


def test_two_votes_do_not_make_a_false_headline_true():
    campaign = Campaign(typical_world(), launches=24)
    campaign.run(lambda state: state.open_proposal and isinstance(state.open_proposal.event, e.ResultProposed))
    proposal = campaign.state.open_proposal.event.model_copy(update={"gain": script.GAIN})
    campaign.entries.pop()
    campaign.ledger = parse("\n".join(exported(campaign.entries))).ledger()
    campaign.must("orchestrator", proposal)
    campaign.must("critic", script.approval(proposal))
    assert "the result" in verdict(exported(campaign.entries)).flaw.reason


def test_the_interval_of_a_single_pair_is_recomputed_too():
    campaign = Campaign(World({"--x": ["a", "b"]}, lambda s: 2 ** (s["--x"] == "b"), noise=0.005), launches=7)
    campaign.run(lambda state: state.open_proposal and isinstance(state.open_proposal.event, e.ResultProposed))
    honest, before = campaign.state.open_proposal.event, campaign.entries[:-1]
    assert len(honest.trials) == 2 and verdict(exported(campaign.run().entries)).verdict == "verified"
    narrower = honest.gain.model_copy(update={"low": honest.gain.low * 1.001})
    campaign.entries, campaign.ledger = before, parse("\n".join(exported(before))).ledger()
    campaign.must("orchestrator", honest.model_copy(update={"gain": narrower}))
    campaign.must("critic", script.approval(honest))
    assert "the samples give" in verdict(exported(campaign.entries)).flaw.reason


def test_the_audit_says_that_the_load_was_lighter(tmp_path, capsys):
    output.save(exported(slow().entries), tmp_path / "slow.jsonl")
    assert auditing.audit(str(tmp_path / "slow.jsonl"), None, json=False) == 0
    assert "Measured on a lighter load" in capsys.readouterr().out


def test_a_file_that_stops_early_is_unfinished(with_junk, file, capsys):
    whole = file.read_bytes()
    for end in 30, len(whole) // 2, whole.rindex(b"\n", 0, -1) + 1, len(whole) - 2:
        file.write_bytes(whole[:end])
        assert auditing.audit(str(file), None, json=False) == 3
        assert "UNFINISHED: the file stops" in capsys.readouterr().out


def test_artifacts_are_verified_by_their_digests(with_junk):
    artifacts = {hashlib.sha256(data).hexdigest(): data for data in (b"a log\n", b"\x00\xff")}
    *events, text, binary = exported(with_junk.entries, artifacts=artifacts)
    assert verdict([*events, text, binary]).export.artifacts == artifacts
    assert verdict([*events, text.replace("a log", "a lie"), binary]).flaw.line == len(events) + 1
    assert verdict([*events, text]).verdict == "unfinished"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])  # PowerShell's > writes the last
def test_a_trip_through_windows_does_no_harm(file, encoding):
    file.write_bytes((file.read_text() + "\n \n").replace("\n", "\r\n").encode(encoding))
    assert audit(read(file)).verdict == "verified"


def test_spacing_by_a_json_tool_does_no_harm(with_junk):
    assert verdict([json.dumps(json.loads(line)) for line in exported(with_junk.entries)]).verdict == "verified"


@pytest.mark.parametrize(
    ("content", "remedy"),
    [
        (b"", "arbor export"),
        (b"\x1f\x8b\xff", "unpack"),
        (b"{}", "not an export"),
        (b'{"arbor_export":2}', "upgrade"),
        ('{"arbor_export":1}'.encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_another_kind_of_file_gets_a_remedy(tmp_path, content, remedy):
    (tmp_path / "x").write_bytes(content)
    with pytest.raises(BadInput, match=remedy):
        read(tmp_path / "x")


def test_replay_gives_the_tree_of_any_moment(with_junk, file, capsys):
    def nodes(at):
        auditing.replay(str(file), at, json=True)
        return json.loads(capsys.readouterr().out)["nodes"]

    assert nodes(None) == node_rows(with_junk.state)
    keep = audit(read(file)).decisions[0]
    assert [nodes(keep.approved.position - back)[keep.node]["outcome"] for back in (1, 0)] == ["open", "kept"]
    file.write_text(file.read_text().replace('"position":9,', '"position":10,'))
    assert len(nodes(1)) == 1
    with pytest.raises(Failed, match="line 9"):
        nodes(None)


def test_a_failed_write_leaves_the_earlier_file(file):
    def failing():
        yield "half"
        raise OSError

    before = file.read_bytes()
    with pytest.raises(BadInput, match="cannot write"):
        output.save(failing(), file)
    assert [path.read_bytes() for path in file.parent.iterdir()] == [before]


def store(campaign):
    """Publishes a simulated campaign on the home's broker, with an input and some junk."""

    async def write():
        async with broker.log() as log:
            stream, inputs = log.client.jetstream(), {"prompts": await log.artifacts.put(b"\xffprompts")}
            authors = {role: Author(home.enroll(role), role) for role in campaign.authors}
            start = {"root_key": log.author.identity.root_key, "inputs": inputs}
            await log.append("abc", campaign.state.started.model_copy(update=start))
            await stream.publish("arbor.log.other.x", b"another campaign's")
            for position, entry in enumerate(campaign.entries[1:], 2):
                envelope, event = parse_entry(entry)
                subject, data, signature = authors[envelope.author].write(log.ledgers["abc"], event)
                await stream.publish(subject, data, headers={SIGNATURE: signature})
                await log.until(lambda position=position: log.ledgers["abc"].position == position)
            await stream.publish("arbor.log.abc.x", b"\xff")

    home = Home.locate().create()
    with Connector.open(home) as broker:
        asyncio.run(write())


def test_a_campaign_is_exported_from_a_home_and_checked_without_one(nats_server, arbor_home, tmp_path, monkeypatch):
    world = World({"--x": ["a", "\x1b[2J"]}, lambda s: 1 if s["--x"] == "a" else 2)
    world.fault = lambda *_: lambda m: m.model_copy(update={"reference": m.reference and "simulated"})
    store(Campaign(world, launches=20).run())
    ledger = export_and_audit({"ARBOR_HOME": arbor_home}, "abc", tmp_path / "new")
    assert ledger.state.keeps and list(ledger.voids) == [ledger.position]
    assert list(read(tmp_path / "new/abc.jsonl").artifacts.values()) == [b"\xffprompts"]
    tree, piped = ask("tree"), arbor("export", "-o", "-").stdout
    monkeypatch.setenv("ARBOR_HOME", str(tmp_path / "nowhere"))
    assert ask("replay", "-", input=piped) == tree
    assert "FAILED at line 2:" in arbor("audit", "-", input=piped.replace("WorkClaimed", "x", 1), code=1).stdout
    assert not (tmp_path / "nowhere").exists()


@pytest.mark.parametrize(
    ("line", "old", "new"),
    [
        (5, "{", '{"event":{"ratio":9.9},'),
        (0, '"exporter":{', '"exporter":{"of":"Auditors",'),
        (5, ',"event":{', ',"event": {"type":"x",'),
    ],
)
def test_no_unsigned_field_can_ride_along(with_junk, line, old, new):
    lines = list(exported(with_junk.entries))
    lines[line] = lines[line].replace(old, new, 1)
    assert verdict(lines).flaw.line == line + 1


def test_launches_that_the_critic_set_aside_are_listed_with_what_they_would_change():
    slump = each_sample(lambda sample: sample._replace(done=sample.done * 4))

    def disturbed(settings, trial):
        if trial.order.purpose == "final" and trial.settings and trial.id == first_final:
            return lambda m: slump(m).model_copy(update={"telemetry": Telemetry(gpu_busy=0.9)})
        return typical_world().fault(settings, trial)

    first_final = next(t.id for t in Campaign(typical_world()).run().state.trials if t.order.purpose == "final")
    result = verdict(exported(Campaign(replace(typical_world(), fault=disturbed)).run().entries)).decisions[-1]
    assert result.set_aside == {first_final: "another program kept the GPU 90% busy"}
    assert result.ratio_of_all < 0.9 * result.gain.ratio


@pytest.mark.parametrize("extra_tokens", [0, 1])
def test_the_totals_of_a_large_run_are_checked_where_the_export_has_its_samples(extra_tokens):
    artifacts = {}

    def abridge(measurement):
        data = large_runs.AllSamples(samples=measurement.runs[0].samples).model_dump_json().encode()
        digest = hashlib.sha256(data).hexdigest()
        artifacts[digest] = data
        run = large_runs.abridge(measurement.runs[0], digest, 4, {})
        totals = run.totals.model_copy(update={"tokens": run.totals.tokens + extra_tokens})
        return measurement.model_copy(update={"runs": (run.model_copy(update={"totals": totals}),)})

    world = World({})
    world.fault = lambda *_: abridge
    campaign = Campaign(world)
    trial = script.launch(campaign, 0, "calibrate", verdict=None)
    assert set(artifacts) <= set(writing.cited_artifacts(campaign.state))
    without = verdict(exported(campaign.entries))
    assert (without.flaw, without.unchecked_trials) == (None, [trial])
    checked = verdict(exported(campaign.entries, artifacts=artifacts))
    assert checked.unchecked_trials == []
    if extra_tokens:
        assert checked.flaw.line == len(campaign.entries) and "`tokens`" in checked.flaw.reason
    else:
        assert checked.flaw is None
