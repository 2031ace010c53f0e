"""Fixtures for all tests: a home of their own, and real programs and a model, fetched once into the user's cache."""

import os

import pytest

from arbor_cli.local import programs
from arbor_cli.local.demo import model
from arbor_common.claude.client import API_KEY_VARIABLES
from arbor_profiler.source import sandbox
from tests.support.claude import KEY, ScriptedClaude

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # hundreds of processes would each compile the project

# Workers take files in this order. The longest come first, so that the run does not end with one worker still busy.
LONGEST_FIRST = ("tests/faults/", "tests/e2e/", "tests/simulation/", "tests/releases/")


def start_order(item):
    for position, folder in enumerate(LONGEST_FIRST):
        if item.nodeid.startswith(folder):
            return position
    return len(LONGEST_FIRST)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=start_order)
    for item in items:
        if "llama_server" in item.fixturenames:
            item.add_marker("alone")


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


@pytest.fixture(autouse=True)
def no_model_key(monkeypatch):
    """Tests never reach a real model, whatever the developer's shell holds."""
    for name in (*API_KEY_VARIABLES, "ANTHROPIC_BASE_URL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def bubblewrap(monkeypatch):
    monkeypatch.setenv("ARBOR_BWRAP", str(programs.find("bwrap")))
    sandbox.find_bwrap.cache_clear()
    if not sandbox.find_bwrap():
        pytest.skip("this host does not let bubblewrap make namespaces")


@pytest.fixture
def claude(monkeypatch):
    with ScriptedClaude() as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        yield server
