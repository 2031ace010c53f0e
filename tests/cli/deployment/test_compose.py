"""compose.yaml, as Docker Compose reads it. No container runs: its commands run as processes, with the paths mapped."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

from arbor_cli.deployment import creation, membership
from arbor_cli.local.programs import cache
from arbor_cli.local.programs.sources import CondaForge
from arbor_eventstore.broker.streams import is_vulnerable
from tests.support.deployment import free_address
from tests.support.shared_host import IDLE_CORES, SERIAL_FLAGS, WORKLOAD
from tests.support.terminal import ask, eventually

ROOT = Path(__file__).parents[3]
DOCKERFILE = (ROOT / "Dockerfile").read_text()
ENTRYPOINT = json.loads(re.search(r"^ENTRYPOINT (.*)", DOCKERFILE, re.MULTILINE)[1])
IMAGE_ENV = dict(re.findall(r"(\w+)=(\S+)", re.search(r"^ENV (.*)", DOCKERFILE, re.MULTILINE)[1]))
ROLES = ("orchestrator", "critic", "specialist", "profiler")
SERVER = f"""\
import os, runpy
assert not {{"ANTHROPIC_API_KEY", "OPENBLAS_NUM_THREADS"}} & set(os.environ), "these are not for a server"
runpy.run_path({str(ROOT / "tests/support/server.py")!r}, run_name="__main__")
"""


@pytest.fixture
def config(tmp_path):
    folder = cache.root() / "programs" / "docker-compose"
    program = cache.ensure(folder, "bin/docker-compose", partial(CondaForge("docker-compose").unpack, final=folder))
    given = {"ARBOR_DEPLOYMENT": str(tmp_path / "deployment"), "ARBOR_USER": "1000:1000", "ARBOR_HOST": "gpu-1"}

    def read(profile, **env):
        words = [program, "--env-file", os.devnull, "--profile", profile, "config", "--format", "json"]
        done = subprocess.run(words, cwd=ROOT, env={"HOME": str(tmp_path)} | given | env, capture_output=True)
        assert done.returncode == 0 and not done.stderr, done.stderr
        return json.loads(done.stdout)["services"]

    return read


@pytest.mark.parametrize("profile", ["nvidia", "amd", "cpu"])
def test_each_service_gets_its_own_keys_and_no_others(config, profile, tmp_path):
    services = config(profile, ANTHROPIC_API_KEY="a-model-key", ARBOR_ENGINE_IMAGE="my/engine")
    profiler = services["profiler"] = services.pop(f"profiler-{profile}")
    assert services.keys() == {"broker", *ROLES}
    for name, service in services.items():
        bound = [volume["source"] for volume in service["volumes"] if volume["type"] == "bind"]
        assert bound == [str(tmp_path / "deployment" / ("broker-1" if name == "broker" else f"{name}.json"))]
        assert ("a-model-key" in json.dumps(service)) == (name not in ("broker", "profiler"))
        assert (service["user"], service["restart"]) == ("1000:1000", "unless-stopped")
    assert profiler["build"]["args"] == {"BASE": "my/engine"} and profiler["hostname"] == "gpu-1"
    assert ("nvidia" in json.dumps(profiler.get("deploy"))) == (profile == "nvidia")
    assert ("/dev/kfd" in json.dumps(profiler.get("devices"))) == (profile == "amd")


def test_the_image_has_a_broker_without_known_security_holes():
    version = re.search(r"^FROM nats:([\d.]+)", DOCKERFILE, re.MULTILINE)[1].split(".")
    assert not is_vulnerable((*map(int, version), 99)[:3])  # a tag without a patch number is the newest patch


class Container:
    """A service's commands on this host: each mount is a folder here, and each health port a free one."""

    def __init__(self, name, service, folder, nats_server):
        self._service = service
        self._output = folder / f"{name}.log"
        self._paths = {ENTRYPOINT[0]: sys.executable}
        for volume in service["volumes"]:
            source = folder / volume["source"]
            self._paths[volume["target"]] = str(source)
            if volume["type"] == "volume":
                source.mkdir(exist_ok=True)
        command = service["command"]
        if "--health" in command:
            self._paths[command[command.index("--health") + 1]] = free_address().partition(":")[2]
        self.env = {name: self._map_to_host(value) for name, value in IMAGE_ENV.items()}
        self.env["PATH"] = f"{nats_server.parent}:{os.defpath}"
        self._options = {"env": self.env, "cwd": self._map_to_host(service.get("working_dir", "/"))}

    def _map_to_host(self, word):
        inside = next((path for path in self._paths if Path(word).is_relative_to(path)), None)
        return word.replace(inside, self._paths[inside]) if inside else word

    def start(self):
        with self._output.open("w") as output:
            words = [*map(self._map_to_host, ENTRYPOINT + self._service["command"])]
            self.process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stderr=output, **self._options)
        return self.process

    def healthy(self):
        assert self.process.poll() is None, self._output.read_text()
        kind, *words = self._service["healthcheck"]["test"]
        return kind == "CMD" and subprocess.run([*map(self._map_to_host, words)], **self._options).returncode == 0

    def logs(self):
        return [json.loads(line) for line in self._output.read_text().splitlines()]


@pytest.mark.alone
def test_its_commands_run_a_campaign_and_stop_cleanly(config, tmp_path, nats_server, monkeypatch):
    deployment = tmp_path / "deployment"
    creation.init(deployment, [free_address()], allow_old_server=False)
    for role in (*ROLES, "operator"):
        membership.enroll(deployment, role, f"{role}-1", deployment / f"{role}.json")
    monkeypatch.setenv("ARBOR_CREDENTIALS", str(deployment / "operator.json"))
    containers = {name: Container(name, service, tmp_path, nats_server) for name, service in config("cpu").items()}
    (tmp_path / "models/server.py").write_text(SERVER)  # which only the profiler sees
    containers["profiler-cpu"].env["ANTHROPIC_API_KEY"] = "a-model-key"  # as if it were in profiler.env
    containers["profiler-cpu"].env.update(IDLE_CORES)
    campaign = {
        "serve": {"command": [sys.executable, "server.py", "--port", "{port}", *SERIAL_FLAGS]},
        "workload": WORKLOAD,
        "budget": {"time": "4m", "launches": 16},
        "knobs": [{"flag": "--batch", "default": 1, "values": [1, 8]}],
    }
    file = tmp_path / "campaign.yaml"
    file.write_text(json.dumps(campaign))

    with ExitStack() as stack:
        for container in containers.values():
            stack.enter_context(container.start())
            stack.callback(container.process.kill)
        for container in containers.values():
            eventually(container.healthy)
        result = ask("run", file, timeout=200)
        assert result["status"] == "finished" and "--batch 8" in " ".join(result["best"]["command"])
        for container in containers.values():
            container.process.terminate()
        assert {container.process.wait(30) for container in containers.values()} == {0}

    for name, container in containers.items():
        assert {line["role"] for line in container.logs()} == {name.removesuffix("-cpu")}
    trials = [line for line in containers["profiler-cpu"].logs() if "trial" in line]
    assert trials and all(line["campaign"] == result["campaign"] and "node" in line for line in trials)
