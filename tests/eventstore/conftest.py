import pytest

from arbor_cli.embedded.broker import Broker
from arbor_cli.embedded.home import Home


@pytest.fixture
def broker(nats_server):
    with Broker(Home.locate().create()).joined() as broker:
        yield broker
