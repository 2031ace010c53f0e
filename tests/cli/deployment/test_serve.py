"""One service alone, the user's commands against a deployment, and the workbench behind its TLS."""

import asyncio
import json
import signal
import socket
import subprocess
from contextlib import ExitStack
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import grpc
import pytest
from nats.errors import NoRespondersError

from arbor_cli import healthcheck
from arbor_cli.deployment import certificates, fleet
from arbor_common import trees, workbench
from arbor_eventstore.broker.streams import WORKBENCH_SUBJECT
from arbor_profiler.source.listening import Address
from arbor_profiler.source.workbench import announce, serving
from arbor_schemas import events as e
from arbor_schemas.spec import Serve, Spec
from arbor_schemas.survey import Survey
from tests.support import services
from tests.support.deployment import Deployment, free_address
from tests.support.terminal import ARBOR, arbor, ask, eventually


@pytest.fixture
def deployment(tmp_path, nats_server, monkeypatch):
    monkeypatch.setenv("ARBOR_LOCKS", str(tmp_path / "locks"))
    with Deployment(tmp_path) as deployment:
        monkeypatch.setenv("ARBOR_CREDENTIALS", str(deployment.enroll("operator")))
        yield deployment


@pytest.fixture
def background(tmp_path_factory):
    def start(*words):
        with (log := tmp_path_factory.mktemp("terminal") / "stderr").open("w") as stderr:
            process = stack.enter_context(subprocess.Popen([*ARBOR, *map(str, words)], stderr=stderr))
        stack.callback(process.kill)
        process.said = log.read_text
        return process

    with ExitStack() as stack:
        yield start


def status_code(port):
    try:
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/healthz", timeout=5) as response:
            return response.status
    except HTTPError as error:
        return error.code
    except OSError:
        return None


def test_a_service_waits_for_its_broker_and_its_health_says_so(deployment, background):
    (broker := deployment.brokers[0]).kill()
    port = int(free_address().partition(":")[2])
    critic = background("serve", "critic", "--credentials", deployment.enroll("critic"), "--health", port)
    eventually(lambda: status_code(port) == 503 and "waiting for the broker" in critic.said())
    assert not healthcheck.service(port) and not healthcheck.broker(broker.folder)
    broker.restart()
    eventually(lambda: healthcheck.service(port) and healthcheck.broker(broker.folder))
    broker.kill()
    eventually(lambda: status_code(port) == 503)
    critic.terminate()
    assert critic.wait(30) == 0
    assert {json.loads(line)["role"] for line in critic.said().splitlines()} == {"critic"}


def test_what_a_service_cannot_use_is_bad_input(deployment, monkeypatch):
    assert "needs the role critic" in arbor("serve", "critic", code=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        words = ["--credentials", deployment.enroll("specialist"), "--health", taken.getsockname()[1]]
        assert "--health" in arbor("serve", "specialist", *words, code=2).stderr
    monkeypatch.delenv("ARBOR_CREDENTIALS")
    assert "TLS" in arbor("serve", "profiler", "--workbench", "gpu-1", code=2).stderr


async def test_a_fleets_campaign_outlives_its_command_and_says_who_is_away(deployment, background, tmp_path, capfd):
    (source := tmp_path / "engine").mkdir()
    (source / "main.py").touch()
    serve = {"command": "elsewhere --port {port} --api-key sk-0123456789abcdef", "source": "engine"}
    (file := tmp_path / "c.yaml").write_text(json.dumps({"serve": serve}))
    critic = background("serve", "critic", "--credentials", deployment.enroll("critic"))
    run = background("run", file, "--json")
    eventually(lambda: "Waiting for the Orchestrator, which has not joined" in run.said())
    run.send_signal(signal.SIGINT)
    assert run.wait() == 130 and "carries on" in run.said() and "set API_KEY in each profiler's" in run.said()
    assert json.loads(capfd.readouterr().out)["ending"] == "running"

    entries = []
    async with deployment.log("reader", on_entry=entries.append) as log:
        (name,) = log.states
        assert await log.until(lambda: "critic" in log.states[name].claims, 30)
        assert await log.artifacts.get(log.states[name].started.inputs["source"]) == trees.pack(source)
        critic.kill()
        status = ask("status")
        assert status["status"] == "running"
        assert "the Critic, which is away (nothing can be kept without it)" in status["waiting_for"]

        stop = background("stop")
        assert await log.until(lambda: log.states[name].stop, 30)
        eventually(lambda: "Campaign" in stop.said())
        assert stop.poll() is None
    assert not [entry for entry in entries if entry.subject.endswith("CampaignResumed")]  # that would be free time


async def read_through(channel):
    async with channel:
        with pytest.raises(workbench.WorkbenchError) as error:
            await workbench.Workbench(channel, ()).call("Read", path="x")
    return str(error.value)


async def test_the_workbench_hears_only_members(deployment, tmp_path, monkeypatch):
    monkeypatch.setattr("arbor_profiler.source.workbench._CLAIM_TIMEOUT", 0)
    spec, subject = Spec(name="c", serve=Serve(command=("server",))), f"{WORKBENCH_SUBJECT}.c"
    app = services.idle_app(fleet.load(deployment.enroll("profiler")))
    announce(app.peer_broker, app.log, lambda: bench)
    async with deployment.log() as operator, services.serving(app) as log, serving(log, tmp_path, None) as bench:
        await operator.append("c", e.CampaignStarted(root_key=log.author.identity.root_key, spec=spec, seed=1))
        await log.until(lambda: log.states)
        with pytest.raises((TimeoutError, NoRespondersError)):  # it does not serve the campaign yet
            await operator.client.request(subject, timeout=0.3)
        await log.append("c", e.WorkClaimed(work="survey"))
        await log.append("c", e.HostSurveyed(survey=Survey(engine="custom")))
        assert await log.append("c", e.DevicesOffered(devices=("host/cpu",))) is None
        address = (await operator.client.request(subject, timeout=5)).data.decode()

        member = fleet.load(deployment.enroll("specialist")).tls
        stranger = certificates.issue(certificates.new_authority("Other"), "x", [certificates.CLIENT], [])
        nameless = grpc.aio.secure_channel(
            address,
            grpc.ssl_channel_credentials(member.ca.encode()),
            [("grpc.ssl_target_name_override", "profiler.arbor.internal"), ("grpc.enable_http_proxy", 0)],
        )
        heard = "only the holder of an open task"
        assert heard in await read_through(workbench.dial(address, member))
        foreign = workbench.dial(address, stranger.model_copy(update={"ca": member.ca}))
        for channel in workbench.dial(address, None), nameless, foreign:
            assert heard not in await asyncio.wait_for(read_through(channel), 20)


@pytest.mark.parametrize("text", ["0.0.0.0", "[::]:1", "a b", "host:70000", "host:", "::1", "https://host"])
def test_an_address_that_nobody_could_reach_is_refused(text):
    with pytest.raises(ValueError, match="HOST:PORT"):
        Address.parse(text)
