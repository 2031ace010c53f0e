"""A service's FastStream app, on real brokers: a home's, a deployment's with TLS and accounts, and a cluster's."""

import asyncio
from contextlib import ExitStack

import psutil
import pytest

from arbor_cli.connection import Connector
from arbor_cli.deployment import fleet
from arbor_cli.home import Home
from arbor_common import claims
from arbor_eventstore.broker.streams import ALIVE_SUBJECT
from arbor_eventstore.log import connect
from arbor_schemas import events as e
from tests.eventstore.test_log import start
from tests.support.deployment import Deployment
from tests.support.junk import publish_raw, store_junk
from tests.support.services import idle_app, serving


@pytest.fixture(params=["home", "deployment", "cluster"])
def enroll(request, tmp_path, nats_server):
    """Gives a new member's credentials for a role."""
    with ExitStack() as stack:
        if request.param == "home":
            yield stack.enter_context(Connector.open(Home.locate().create())).credentials
        else:
            deployment = stack.enter_context(Deployment(tmp_path, brokers=3 if request.param == "cluster" else 1))
            yield lambda role: fleet.load(deployment.enroll(role))


async def test_the_broker_wakes_a_service_before_and_after_junk(enroll, monkeypatch):
    monkeypatch.setattr("arbor_eventstore.follower.POLL_INTERVAL", 3600)
    async with asyncio.timeout(60), connect(enroll("operator")) as operator, serving(idle_app(enroll("critic"))) as log:
        await start(operator)
        await log.until(lambda: log.states)
        count = await store_junk(enroll("critic"), "one")
        assert await operator.append("one", e.StopRequested()) is None
        await log.until(lambda: log.states["one"].stop)
        assert len(log.ledgers["one"].voids) >= count
        assert log.ledgers["one"].hashes[:count] == operator.ledgers["one"].hashes[:count]
        assert await claims.answers(operator, log.author.process)
        assert log.client.stats["reconnects"] == 0


@pytest.mark.parametrize("enroll", ["deployment"], indirect=True)
async def test_a_service_answers_again_after_a_peers_malformed_call(enroll, monkeypatch):
    """It stops nats-py's parser, and the unanswered pings then renew the connection."""
    monkeypatch.setattr("arbor_eventstore.broker.connection.PING_INTERVAL", 0.3)
    async with connect(enroll("operator")) as operator, serving(idle_app(enroll("critic"))) as log:
        subject = f"{ALIVE_SUBJECT}.{log.author.process}"
        reply = await operator.client.request(subject, b"{", 10, headers={"content-type": "application/json"})
        assert reply.data == b""
        await publish_raw(enroll("specialist").peer_access, [(subject.encode(), b"N")])
        assert await claims.is_alive(operator, log.author.process)


@pytest.mark.parametrize("fate", [psutil.Process.suspend, psutil.Process.kill])
async def test_a_service_ends_cleanly_without_an_answer_from_its_broker(fate, tmp_path, nats_server, monkeypatch):
    with Deployment(tmp_path) as deployment:
        app = idle_app(fleet.load(deployment.enroll("critic")))
        service = asyncio.create_task(app.serve())
        await app.caught_up.wait()
        clients = app.log.connection.client, app.log.client
        for client in clients:
            monkeypatch.setattr(client, "flush", lambda *_, **__: pytest.fail("it waits for the broker"))
        for server in psutil.Process(deployment.brokers[0].process.pid).children(recursive=True):
            fate(server)
        service.cancel()
        await asyncio.wait([service])
    assert service.cancelled()
    assert all(client.is_closed for client in clients)
