"""What a member's credentials can and cannot do, on real brokers."""

import asyncio
import json
import os
from contextlib import suppress

import nats
import psutil
import pytest
from nats.errors import Error as NatsError

from arbor_cli.deployment import fleet, membership
from arbor_eventstore.broker import streams
from arbor_eventstore.broker.connection import Connection
from arbor_eventstore.broker.nats_server import cluster_variables
from arbor_eventstore.broker.nats_server import version as server_version
from arbor_eventstore.broker.streams import ARTIFACTS, LOG
from arbor_eventstore.follower import POLL_INTERVAL
from arbor_eventstore.log import MEMBERS, SIGNATURE, LogUnavailable, connect
from arbor_schemas import events as e
from arbor_schemas.protocol.author import Author
from arbor_schemas.protocol.fold import Ledger
from arbor_schemas.spec import Serve, Spec
from tests.eventstore.test_log import start
from tests.support.deployment import Deployment
from tests.support.junk import store_junk
from tests.support.terminal import arbor

DESTRUCTIVE = {
    "STREAM.DELETE": {},
    "STREAM.PURGE": {"keep": 1},
    "STREAM.MSG.DELETE": {"seq": 1},
    "STREAM.UPDATE": {"max_msgs": 1},
}


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, nats_server):
    with Deployment(tmp_path_factory.mktemp("one")) as deployment:
        yield deployment


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, nats_server):
    with Deployment(tmp_path_factory.mktemp("three"), brokers=3) as deployment:
        yield deployment


async def contents(deployment):
    async with deployment.owner() as owner:
        infos = [await owner.client.jetstream().stream_info(name) for name in (LOG, ARTIFACTS)]
    return [(info.config, info.state.messages, info.state.first_seq, info.state.last_seq) for info in infos]


async def settle(client):
    """Returns once the broker has handled all that was sent before."""
    await client.flush()
    await client.flush()  # the first one's ping can overtake messages that were still buffered


async def test_a_member_joins_and_is_revoked_without_a_restart(deployment):
    credentials = fleet.load(deployment.enroll("critic", "carl"))
    key = credentials.identity.certificate.key
    async with deployment.log() as operator, connect(credentials) as critic:
        await start(operator, "revoking")
        await critic.until(lambda: "revoking" in critic.states)
        assert await critic.append("revoking", e.WorkClaimed(work="critic")) is None
        await asyncio.to_thread(arbor, "revoke", "carl", "--deployment", deployment.folder)
        with pytest.raises(LogUnavailable, match="revoked"):
            await critic.until(lambda: False, timeout=10)
        assert not critic.connected and not critic.client.is_connected
        assert await operator.until(lambda: key in operator.ledgers["revoking"].revoked, timeout=10)
        assert key in operator.revoked and not operator.ledgers[MEMBERS].voids
    deployment.brokers[0].restart()
    with pytest.raises(LogUnavailable, match="revoked"):
        async with connect(credentials):
            pass
    membership.enroll(deployment.folder, "critic", "carl", again := deployment.root / "again.json")
    async with connect(fleet.load(again), "revoking") as critic:
        assert await critic.append("revoking", e.WorkClaimed(work="critic", replaces=2)) is None
        assert key in critic.revoked


async def test_a_revoked_operator_starts_nothing_through_another_connection(deployment):
    credentials = fleet.load(deployment.enroll("operator", "olga"))
    async with connect(credentials) as log:
        await start(log, "before")
    await asyncio.to_thread(membership.revoke, deployment.folder, "olga")
    event = e.CampaignStarted(root_key=credentials.identity.root_key, spec=Spec(serve=Serve(command=("x",))), seed=1)
    subject, data, signature = Author(credentials.identity, "late").write(Ledger("after"), event)
    async with deployment.connection("operator") as connection:
        await connection.store(subject, data, {SIGNATURE: signature})
    async with deployment.log("reader") as log, deployment.log("reader", campaign="after") as one:
        assert log.ledgers["after"].state and "before" in log.states
        assert "after" not in log.states and not one.states


async def test_nobody_connects_without_credentials_and_tls(deployment, tmp_path):
    async def quiet(error):
        pass

    with pytest.raises((NatsError, OSError)):
        await nats.connect(deployment.servers[0], allow_reconnect=False, error_cb=quiet, max_reconnect_attempts=1)
    host, port = deployment.servers[0].split(":")
    reader, writer = await asyncio.open_connection(host, port)
    writer.write(b"CONNECT {}\r\nPING\r\n")
    assert b"PONG" not in await reader.read()
    writer.close()
    ours, theirs = fleet.load(deployment.enroll("reader")), fleet.load(Deployment(tmp_path).enroll("reader"))
    for jwt, seed in (None, None), (theirs.jwt, theirs.seed), (ours.jwt, theirs.seed):
        with pytest.raises(LogUnavailable, match="refuses"):
            async with Connection(ours.model_copy(update={"jwt": jwt, "seed": seed})):
                pass


async def test_an_orchestrator_cannot_speak_for_others_or_harm_a_stream(deployment):
    async with deployment.log("orchestrator") as log, deployment.connection("orchestrator") as connection:
        async with deployment.log() as operator:
            await start(operator, "harm")
        await log.artifacts.put(b"evidence")
        before = await contents(deployment)
        calls = {
            f"{api}.{call}.{stream}": json.dumps(body | {"name": stream}).encode()
            for api in ("$JS.API", connection.api)
            for call, body in DESTRUCTIVE.items()
            for stream in (LOG, ARTIFACTS)
        } | {"arbor.log.harm.critic.ProposalApproved": b"{}", "arbor.log.harm.profiler.TrialFinished": b"{}"}
        for number, (subject, data) in enumerate(calls.items()):
            for client in connection.client, log.client:
                await client.publish(subject, data, reply=client.new_inbox())
                await client.publish(f"{connection.api}.STREAM.MSG.GET.{LOG}", b'{"seq": 1}', reply=subject)
            push = {"stream_name": LOG, "config": {"deliver_subject": subject, "ack_policy": "none"}}
            with suppress(NatsError):
                await connection.ask(
                    f"{connection.api}.CONSUMER.CREATE.{LOG}.push{number}", json.dumps(push).encode(), 2
                )
        for subject in "arbor.log.harm.orchestrator.X", "arbor.artifact.x":
            with pytest.raises(NatsError, match="rollup"):
                await connection.ask(subject, b"", 2, {"Nats-Rollup": "all"})
        await connection.message(LOG, seq=1)  # JetStream answers this after the calls above
        assert await contents(deployment) == before
        assert "may not say" in await log.append("harm", e.ProposalApproved(proposal=0, trials=()))


async def test_a_reader_stores_nothing(deployment):
    before = await contents(deployment)
    async with deployment.connection("reader") as connection:
        for subject in "arbor.log.x.reader.X", "arbor.log.x.operator.X", "arbor.artifact.x":
            await connection.client.publish(subject, b"x", reply=connection.client.new_inbox())
            await connection.client.publish(f"{connection.api}.STREAM.MSG.GET.{LOG}", b'{"seq": 1}', reply=subject)
        await connection.message(LOG, seq=1)  # JetStream answers this after the calls above
    assert await contents(deployment) == before


async def test_members_call_each_other_and_overhear_no_feed(deployment):
    async def answer(message):
        await message.respond(b"here")

    async with deployment.log("profiler") as one, deployment.log() as other, deployment.connection("profiler") as spy:
        clients = spy.client, one.client
        heard = [await client.subscribe(subject) for client in clients for subject in (">", "_INBOX.>")]
        await spy.client.flush()
        for subject in "arbor.alive.x", "arbor.workbench.x.y":
            await one.client.subscribe(subject, cb=answer)
            await one.client.flush()
            assert (await other.client.request(subject, timeout=5)).data == b"here"
        await start(other, "overheard")
        await one.until(lambda: "overheard" in one.states)
        for client in clients:
            await settle(client)
            assert "permissions violation for subscription" in str(client.last_error)
        assert not any(subscription.pending_msgs for subscription in heard)


async def test_a_command_gives_up_on_a_dead_broker_and_a_service_does_not(deployment, monkeypatch):
    async with deployment.log() as operator, deployment.log("critic") as critic:
        await start(operator, "patience")
        await critic.until(lambda: "patience" in critic.states)
        monkeypatch.setattr("arbor_eventstore.broker.connection.RETRY_TIMEOUT", 0.3)
        deployment.brokers[0].kill()
        both = asyncio.gather(critic.append("patience", e.WorkClaimed(work="critic")), critic.artifacts.put(b"late"))
        with pytest.raises(LogUnavailable, match="did not store"):
            await operator.append("patience", e.StopRequested())
        assert not critic.connected
        await asyncio.sleep(POLL_INTERVAL + 1)  # the operator's poll times out too
        await asyncio.to_thread(deployment.brokers[0].restart)
        verdict, digest = await both
        assert await operator.until(lambda: operator.states["patience"].claims, timeout=30)  # it still follows
        assert verdict is None and await critic.artifacts.get(digest) == b"late"


@pytest.mark.parametrize(
    ("version", "threads"), [((2, 10, 22), None), ((2, 10, 23), "1"), ((2, 10, 29), "1"), ((2, 11, 1), None)]
)
def test_a_version_that_may_start_without_a_voice_in_its_cluster_gets_one_thread(version, threads):
    assert cluster_variables(version).get("GOMAXPROCS") == threads


def test_a_clusters_servers_get_the_variables_for_their_version(cluster, nats_server):
    for broker in cluster.brokers:
        [server] = psutil.Process(broker.process.pid).children()
        assert server.environ().items() >= cluster_variables(server_version(nats_server)).items()


async def test_junk_reads_the_same_through_every_broker(cluster):
    count = await store_junk(fleet.load(cluster.enroll("critic")), "junk")
    credentials, ledgers = fleet.load(cluster.enroll("reader")), []
    for server in credentials.servers * 2:
        async with asyncio.timeout(20), connect(credentials.model_copy(update={"servers": (server,)}), "junk") as log:
            ledgers.append(log.ledgers)
    assert ledgers[0]["junk"].position >= count and all(each == ledgers[0] for each in ledgers)


async def test_a_member_leaves_a_frozen_broker_although_its_upload_is_stuck(cluster, monkeypatch):
    monkeypatch.setattr("arbor_eventstore.broker.connection.PING_INTERVAL", 0.3)
    async with cluster.connection("profiler") as connection:
        address = connection.client.connected_url.netloc
        [server] = psutil.Process(cluster.brokers[cluster.servers.index(address)].process.pid).children()
        server.suspend()
        try:
            async with asyncio.timeout(30):
                for _ in range(20):  # more than the sockets' buffers hold
                    with suppress(NatsError, TimeoutError):
                        await asyncio.wait_for(connection.client.publish("arbor.artifact.x", b"x" * 600_000), 0.02)
                while not connection.client.is_connected or connection.client.connected_url.netloc == address:
                    await asyncio.sleep(0.05)
        finally:
            server.resume()


async def test_a_member_moves_on_from_a_vulnerable_server_that_it_reconnects_to(cluster, monkeypatch):
    vulnerable = set()
    monkeypatch.setattr(streams, "is_vulnerable", lambda _: connection.client.stats["reconnects"] in vulnerable)
    connection = Connection(fleet.load(cluster.enroll("reader")))
    async with connection:
        vulnerable.add(1)
        await connection.client.force_reconnect()
        await connection.message(LOG, seq=1)
        assert connection.client.stats["reconnects"] == 2


async def test_a_killed_leader_loses_and_repeats_nothing_and_learns_of_a_revocation(cluster):
    gone, data = fleet.load(cluster.enroll("reader", "gone")), os.urandom(1_500_000)
    async with cluster.log() as operator, cluster.log("reader") as reader:
        await start(operator, "failover")
        digest, leader = await operator.artifacts.put(data), cluster.leader()
        asyncio.get_running_loop().call_later(0.05, leader.kill)
        for _ in range(300):
            assert await operator.append("failover", e.CampaignResumed()) is None
        assert await reader.until(lambda: reader.ledgers.get("failover") == operator.ledgers["failover"], timeout=60)
        assert (reader.ledgers["failover"].position, dict(reader.ledgers["failover"].voids)) == (301, {})
        assert await reader.artifacts.get(digest) == data
    [missed] = await asyncio.to_thread(membership.revoke, cluster.folder, "gone")
    leader.restart()
    with pytest.raises(LogUnavailable, match="revoked"):
        async with asyncio.timeout(30), connect(gone.model_copy(update={"servers": (missed,)})) as log:
            await log.until(lambda: False)
