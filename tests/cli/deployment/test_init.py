"""Creating a deployment, and running its brokers."""

import json
import shutil
import stat

import psutil
import pytest
from cryptography import x509

from arbor_cli.connection import Connector
from arbor_cli.deployment import broker, certificates, creation, fleet, membership
from arbor_cli.home import Home
from arbor_eventstore.broker import nats_server
from arbor_eventstore.broker.credentials import PROFILER_NAME
from arbor_eventstore.broker.streams import is_vulnerable, release
from arbor_eventstore.log import LogUnavailable
from arbor_schemas.errors import BadInput
from tests.support.deployment import Broker, Deployment, is_alive
from tests.support.terminal import arbor, eventually


def test_keys_are_private_and_no_broker_holds_one_that_admits_members(tmp_path):
    folder, file = tmp_path / "fleet", tmp_path / "ann.json"
    arbor("init", folder, "--server", "a.example", "--server", "b.example:5222", "--server", "[fd00::1]")
    arbor("enroll", "operator", "ann", "--deployment", folder, "-o", file)
    for path in folder, file, *folder.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path
    keys = json.loads((folder / "authority.json").read_text())
    secrets = keys["root_secret"], keys["signer"], *keys["seeds"].values(), keys["ca"]["key"].splitlines()[2]
    for path in file, *folder.glob("broker-*/*"):
        assert not any(secret in path.read_text() for secret in secrets), path
    assert "never overwritten" in arbor("init", folder, code=2).stderr
    assert json.loads((folder / "authority.json").read_text()) == keys


@pytest.mark.parametrize(
    "servers",
    [["a", "b"], ["a:0"], ["a:65000"], ['a"b'], ["0.0.0.0"], ["a", "a", "b"], ["a", "b", "localhost"], [PROFILER_NAME]],
)
def test_a_bad_address_creates_nothing(tmp_path, servers):
    with pytest.raises(BadInput, match="--server"):
        creation.init(tmp_path / "fleet", servers, False)
    assert not list(tmp_path.iterdir())


def test_enrolling_overwrites_no_member_and_no_file(tmp_path):
    deployment = Deployment(tmp_path)
    file = deployment.enroll("critic", "carl")
    with pytest.raises(BadInput, match="already enrolled"):
        membership.enroll(deployment.folder, "reader", "carl", tmp_path / "other.json")
    with pytest.raises(BadInput, match="File exists"):
        membership.enroll(deployment.folder, "reader", "rita", file)
    assert fleet.load(file).identity.certificate.name == "carl"


def test_only_a_profiler_can_act_as_a_tls_server(tmp_path):
    deployment = Deployment(tmp_path)
    client, server = certificates.CLIENT, certificates.SERVER
    for role, uses, names in ("profiler", [client, server], [PROFILER_NAME]), ("specialist", [client], []):
        pem = fleet.load(deployment.enroll(role)).tls.certificate
        found = {type(each.value): each.value for each in x509.load_pem_x509_certificate(pem.encode()).extensions}
        assert list(found[x509.ExtendedKeyUsage]) == uses
        assert [name.value for name in found.get(x509.SubjectAlternativeName, ())] == names


def test_credentials_must_be_private_undamaged_and_for_the_role(tmp_path, arbor_home):
    file = Deployment(tmp_path).enroll("critic").rename(arbor_home / "credentials.json")
    assert Home.locate().exists
    with Connector.open(Home.locate()) as connector:
        assert connector.home_broker is None
        assert connector.credentials(None) == connector.credentials("critic")
        with pytest.raises(BadInput, match="needs the role operator"):
            connector.credentials("operator")
    file.chmod(0o640)
    with pytest.raises(BadInput, match="chmod 600"):
        Connector.open(Home.locate()).__enter__()
    file.chmod(0o600)
    whole = file.read_text()
    for damaged in whole[:200], whole.replace('"version": 1', '"version": 2'), whole.replace("BEGIN", "BEGAN"):
        file.write_text(damaged)
        with pytest.raises(BadInput, match="arbor enroll"):
            Connector.open(Home.locate()).__enter__()


def test_only_patched_releases_count_as_safe():
    versions = "2.9.10", "2.10.26", "2.10.27", "2.11.0", "2.11.1", "2.12.0", "unknown"
    assert [text for text in versions if not is_vulnerable(release(text))] == ["2.10.27", "2.11.1", "2.12.0"]


def test_an_old_server_is_not_started_unless_allowed(tmp_path, monkeypatch):
    monkeypatch.setattr(nats_server, "version", lambda program: (2, 11, 0))
    with pytest.raises(BadInput, match="--allow-old-server"):
        broker.run(Deployment(tmp_path).brokers[0].folder, allow_old=False)


async def test_members_refuse_an_old_server_unless_the_deployment_allows_it(tmp_path, monkeypatch):
    monkeypatch.setattr("arbor_eventstore.broker.streams.is_vulnerable", lambda version: True)
    with (
        Deployment(tmp_path) as deployment,
        pytest.raises(LogUnavailable, match="holes"),
    ):
        async with deployment.log("critic"):
            pass


def test_a_broker_fails_when_its_server_is_killed(tmp_path):
    with Deployment(tmp_path) as deployment:
        [running] = deployment.brokers
        [server] = psutil.Process(running.process.pid).children()
        server.kill()
        assert running.process.wait(15) == 1
        assert "nats-server ended with exit code -9" in running.output.read_text()


@pytest.mark.parametrize(("end", "code"), [("terminate", 0), ("kill", -9)])
def test_a_broker_needs_only_its_folder_and_leaves_no_server(tmp_path, end, code):
    deployment = Deployment(tmp_path)
    alone = Broker(shutil.copytree(deployment.brokers[0].folder, tmp_path / "host" / "broker"))
    shutil.rmtree(deployment.folder)
    try:
        alone.restart()
        [server] = psutil.Process(alone.process.pid).children()
        assert {each.laddr.ip for each in server.net_connections()} == {"127.0.0.1"}
        getattr(alone.process, end)()
        assert alone.process.wait(15) == code
        eventually(lambda: not is_alive(server))
    finally:
        alone.kill()
