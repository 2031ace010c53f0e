"""The real programs and the real model, fetched once into the user's cache; and a home of its own for every test."""

import pytest

from arbor_cli import programs
from arbor_cli.demo import model


@pytest.fixture(scope="session")
def nats_server():
    return programs.find("nats-server")


@pytest.fixture(scope="session")
def llama_server():
    return programs.find("llama-server")


@pytest.fixture(scope="session")
def smol_model():
    return model.fetch()


@pytest.fixture(autouse=True)
def arbor_home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("ARBOR_HOME", str(home))
    return home
