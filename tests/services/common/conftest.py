import pytest

from arbor_cli.connection import Connector
from arbor_cli.home import Home


@pytest.fixture
def broker(nats_server):
    with Connector.open(Home.locate().create()) as broker:
        yield broker
