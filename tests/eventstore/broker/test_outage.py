"""A command whose broker stalls says so long before it gives up."""

import asyncio
from contextlib import contextmanager

from arbor_eventstore.broker.outage import Outage
from tests.support.terminal import BackgroundCommand, eventually, find_processes

WAITING, BACK = "Waiting for the broker", "The broker answers again."


@contextmanager
def stalled(home):
    [server] = find_processes(home, "--config")
    server.suspend()
    try:
        yield
    finally:
        server.resume()


def test_an_outage_is_told_once_and_lasts_until_every_overdue_call_is_answered(caplog):
    outage = Outage()
    outage.end("read")
    for call in "store", "read", "store":
        outage.begin(call, "timeout")
        outage.end("read")
    assert len(caplog.messages) == 1 and caplog.messages[0].startswith(WAITING)
    outage.end("store")
    assert caplog.messages[1:] == [BACK]


async def test_a_command_that_only_watches_tells_of_a_stall_and_of_its_end(broker, arbor_home, caplog):
    async with broker.log():
        with stalled(arbor_home):
            await asyncio.to_thread(eventually, lambda: WAITING in caplog.text, 30)
            assert BACK not in caplog.text
        await asyncio.to_thread(eventually, lambda: BACK in caplog.text)


def test_status_says_what_it_waits_for_and_then_fails(broker, arbor_home, tmp_path):
    with stalled(arbor_home), BackgroundCommand(["status"], tmp_path / "status.log") as status:
        assert status.wait(60) == 1
    waiting, failure = status.log().splitlines()
    assert waiting.startswith(WAITING) and "the broker does not answer" in failure


async def test_a_message_that_is_sent_again_during_a_stall_is_stored_once(broker, arbor_home, caplog):
    async with broker.connection() as connection:
        with stalled(arbor_home):
            storing = asyncio.create_task(connection.store("arbor.artifact.chunk", b"once"))
            await asyncio.to_thread(eventually, lambda: WAITING in caplog.text, 30)
        assert await storing == 1
        assert await connection.store("arbor.artifact.chunk", b"next") == 2
