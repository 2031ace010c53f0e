"""How soon a service sees a new event, and how fast a log is replayed."""

import asyncio
import os
import time
from itertools import chain
from statistics import median, quantiles

from arbor_cli.deployment import fleet
from arbor_eventstore.log import connect
from arbor_schemas import events as e
from arbor_schemas.spec import Serve, Spec
from benchmarks.scale.long_log import grown
from tests.support.deployment import Deployment
from tests.support.history import publish, sign_as_campaign
from tests.support.services import idle_app, serving
from tests.support.sim import ROLES
from tests.support.terminal import ask

_WAKE_UPS = 200
_GAP = 0.02  # seconds between them
_NODES = 100
_CAMPAIGNS = 24
_SIDE_BY_SIDE = 4  # campaigns whose events alternate in the log
_REPEATS = 3


def following(root):
    yield ["brokers", "wake-up, median ms", "p95 ms", "events", "replay, s", "arbor list, s", "arbor status, s"]
    entries = grown(_NODES).entries
    for brokers in 1, 3:
        folder = root / str(brokers)
        folder.mkdir()
        with Deployment(folder, brokers=brokers) as deployment:
            delays = asyncio.run(_wake_up_delays(deployment))
            asyncio.run(_store_history(deployment, entries))
            reader = deployment.enroll("reader")
            environment = os.environ | {"ARBOR_CREDENTIALS": str(reader), "ARBOR_HOME": str(folder / "home")}
            figures = [
                1000 * median(delays),
                1000 * quantiles(delays, n=20)[-1],
                _median_seconds(lambda: asyncio.run(_replay(reader))),  # noqa: B023
                _median_seconds(lambda: ask("list", env=environment)),  # noqa: B023
                _median_seconds(lambda: ask("status", "00000007", env=environment)),  # noqa: B023
            ]
        median_ms, p95_ms, *seconds = (f"{figure:.2f}" for figure in figures)
        yield [brokers, median_ms, p95_ms, len(entries) * _CAMPAIGNS, *seconds]


async def _wake_up_delays(deployment):
    """From just before one member appends an event until another has folded it."""
    app = idle_app(fleet.load(deployment.enroll("critic")))
    async with deployment.log() as operator, serving(app) as log:
        spec = Spec(serve=Serve(command=("server",)))
        await operator.append("wake", e.CampaignStarted(root_key=log.author.identity.root_key, spec=spec, seed=1))
        delays = []
        for _ in range(_WAKE_UPS):
            await asyncio.sleep(_GAP)
            position = operator.ledgers["wake"].position
            start = time.perf_counter()
            appending = asyncio.create_task(operator.append("wake", e.CampaignResumed()))
            await log.until(lambda known=position: log.ledgers["wake"].position > known)
            delays.append(time.perf_counter() - start)
            await appending
        return delays


async def _store_history(deployment, entries):
    identities = {role: fleet.load(deployment.enroll(role)).identity for role in ROLES}
    async with deployment.owner() as connection:
        for first in range(0, _CAMPAIGNS, _SIDE_BY_SIDE):
            names = [f"{number:08x}" for number in range(first, first + _SIDE_BY_SIDE)]
            in_turn = zip(*(sign_as_campaign(name, entries, identities) for name in names), strict=True)
            await publish(connection, chain.from_iterable(in_turn))


async def _replay(credentials_file):
    async with connect(fleet.load(credentials_file)) as log:
        assert not any(ledger.voids for ledger in log.ledgers.values())


def _median_seconds(work):
    times = []
    for _ in range(_REPEATS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times)
