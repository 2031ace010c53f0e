import asyncio
import stat
import subprocess
import sys

import psutil
import pytest

from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_cli.local.services import environment
from arbor_schemas import events as e
from arbor_schemas.errors import BadInput
from arbor_schemas.spec import Serve, Spec
from tests.support.terminal import ARBOR, arbor, ask, eventually, find_processes, processes

SPEC = Spec(name="[bold]x[/b]", serve=Serve(command=("server", "--api-key", "${API_KEY}", "${HOME}/model")))


@pytest.fixture
def interrupted(nats_server):
    """A home with one campaign that nothing runs, and some junk."""

    async def write(broker):
        async with broker.log() as log:
            await log.append("abc123", e.CampaignStarted(root_key=log.author.identity.root_key, spec=SPEC, seed=1))
            for campaign in "abc123", "junk":
                await log.client.jetstream().publish(f"arbor.log.{campaign}.x", b"\xff")

    with Connector.open(Home.locate().create()) as broker:
        asyncio.run(write(broker))


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", *ARBOR[1:], "--help"], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "resume" in done.stdout and "typer" in imported
    assert not imported & {"pydantic", "numpy", "duckdb", "nats"}
    assert arbor("--version").stdout.startswith("arbor 0.")


def test_an_empty_home_says_so_and_stays_empty(arbor_home):
    assert ask("list") == []
    assert "no campaigns yet" in arbor("status", code=2).stderr
    assert not list(arbor_home.iterdir())


@pytest.mark.parametrize(
    ("words", "remedy"), [("run server -m model", "after --"), ("run absent.yaml", "absent.yaml"), ("sql x", "tables")]
)
def test_bad_input_exits_2_with_a_remedy(words, remedy):
    assert remedy in arbor(*words.split(), code=2).stderr


def test_a_home_from_a_later_release_is_left_alone(arbor_home):
    (arbor_home / "format").write_text("2\n")
    with pytest.raises(BadInput, match="upgrade Arbor"):
        Home.locate()


def test_reading_survives_junk_and_leaves_nothing_running(interrupted, arbor_home):
    assert "[bold]x[/b]" in arbor("list").stdout
    assert ask("status", "abc")["status"] == "interrupted"
    query = "SELECT count(*) AS n, 1.5 AS exact, 'nan'::DOUBLE AS odd FROM events WHERE void"
    assert ask("sql", query) == [{"n": 2, "exact": 1.5, "odd": None}]
    assert not processes(arbor_home)


def test_resuming_needs_the_secrets_but_stopping_now_does_not(interrupted, monkeypatch):
    monkeypatch.delenv("API_KEY", raising=False)
    assert "API_KEY" in arbor("resume", code=2).stderr
    result = ask("stop", "--now")
    assert (result["status"], result["stop_reason"], result["launches"]) == ("finished", "stopped", 0)


def test_only_the_profiler_has_the_secrets_and_an_untouched_environment(monkeypatch):
    monkeypatch.setenv("API_KEY", "exported")
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    profiler, critic = (environment(role, SPEC, {"HF_TOKEN": "pasted"}) for role in ("profiler", "critic"))
    assert profiler.keys() - critic.keys() == {"API_KEY", "HF_TOKEN"}
    assert critic.keys() - profiler.keys() == {"OPENBLAS_NUM_THREADS"}


def test_commands_share_one_private_broker_that_ends_with_the_last(nats_server, arbor_home):
    arbor_home.chmod(0o755)
    home = Home.locate().create()
    with Connector.open(home):
        with Connector.open(home):
            [server] = find_processes(arbor_home, "--config")
        listening = [link for link in server.net_connections() if link.status == psutil.CONN_LISTEN]
        assert [link.laddr.ip for link in listening] == ["127.0.0.1"]
        assert not any(home.token in " ".join(command) for _, command in processes(arbor_home))
    assert not processes(arbor_home)
    modes = [stat.S_IMODE((arbor_home / name).stat().st_mode) for name in (".", "root.key", "broker/nats.conf")]
    assert modes == [0o700, 0o600, 0o600]


def test_the_broker_ends_when_its_last_client_is_killed(nats_server, arbor_home):
    with subprocess.Popen([*ARBOR, "serve", "critic"], stderr=subprocess.PIPE) as critic:
        first_line = critic.stderr.readline()
        critic.kill()
    assert b'"event": "serving"' in first_line
    eventually(lambda: not processes(arbor_home))


def test_a_broker_that_cannot_start_shows_why(interrupted, tmp_path, monkeypatch):
    program = tmp_path / "nats-server"
    program.write_text("#!/bin/sh\necho no room for the store; exit 1\n")
    program.chmod(0o755)
    monkeypatch.setenv("ARBOR_NATS_SERVER", str(program))
    assert "no room for the store" in arbor("list", code=1).stderr
