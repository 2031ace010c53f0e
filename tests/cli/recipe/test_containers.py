"""Containers, as Docker Compose reads them, and against Kubernetes' schemas. None is run."""

import json
import os
import re
import subprocess
from functools import partial
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from arbor_cli.local.programs import cache
from arbor_cli.local.programs.sources import CondaForge
from arbor_schemas.errors import BadInput
from tests.cli.recipe.campaigns import PREPARED, finished, recipe
from tests.support import vllm_parser

CHANGE = {"--max-num-seqs": "256"}
AWKWARD = ["$HOME $(HOME) $$", "no", "1e3", "22:22", "a: #b\n'\"\\\x1b", "", "~"]
IN_DOCKER = {"engine": "vllm", "stop": ("true",)}


def compose(found, code=0, **env):
    """The service as Compose would start it, or its complaint."""
    folder = cache.root() / "programs" / "docker-compose"
    program = cache.ensure(folder, "bin/docker-compose", partial(CondaForge("docker-compose").unpack, final=folder))
    Path("compose.yaml").write_text(found.text)
    words = [program, "--env-file", os.devnull, "config", "--format", "json"]
    done = subprocess.run(words, env={"HOME": "/home/me"} | env, capture_output=True, text=True)
    assert done.returncode == code and (code or not done.stderr), done.stderr
    if code:
        return done.stderr
    (service,) = json.loads(done.stdout.replace("$$", "$"))["services"].values()  # it prints a file to be read again
    return service


def pod(found):
    deployment = yaml.safe_load(found.text)
    kubernetes_validate.validate(deployment, "1.34", strict=True)
    assert re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", deployment["metadata"]["name"])
    spec = deployment["spec"]["template"]["spec"]
    paths = [mount["mountPath"] for mount in spec["containers"][0]["volumeMounts"]]
    assert len(set(paths)) == len(paths)  # which the API server checks, and its schemas do not
    return spec


def expanded(text, **env):
    """Kubernetes' rule for arguments and variables."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda match: env[match[1]] if match[1] else "$", text)


def gpus(service):
    return service["deploy"]["resources"]["reservations"]["devices"][0]


def mounts(service):
    return {volume["target"]: volume["source"] for volume in service["volumes"]}


def test_a_service_has_the_measured_release_gpus_port_and_hub_cache():
    campaign = finished("/opt/venv/bin/vllm serve org/model -tp 2 --port 9000", CHANGE, devices=(3, 4))
    found = recipe(campaign, "compose")
    service = compose(found)
    assert (service["image"], service["entrypoint"]) == ("vllm/vllm-openai:v0.35.0", ["vllm", "serve"])
    options = vllm_parser.parse(service["command"])
    assert (options["model"], options["max_num_seqs"], options["host"]) == ("org/model", 256, "0.0.0.0")
    assert service["ports"][0]["target"] == options["port"] == int(service["ports"][0]["published"]) == 9000
    assert gpus(service) == {"driver": "nvidia", "count": 2, "capabilities": ["gpu"]}
    assert mounts(service) == {"/root/.cache/huggingface": "/home/me/.cache/huggingface"}
    assert int(service["shm_size"]) == 16 * 2**30 and "VISIBLE" not in found.text and not found.notes

    found = recipe(campaign, "kubernetes")
    (container,) = pod(found)["containers"]
    assert (container["image"], container["args"]) == (service["image"], service["command"])
    assert container["resources"] == {"limits": {"nvidia.com/gpu": 2}}
    assert container["ports"][0]["containerPort"] == 9000 and "VISIBLE" not in found.text
    assert pod(found)["volumes"][0]["emptyDir"] == {"medium": "Memory", "sizeLimit": "16Gi"}


@pytest.mark.parametrize("text", AWKWARD)
def test_the_users_text_reaches_the_server_unchanged(text):
    campaign = finished("vllm serve org/model", {"--chat-template": text, "env:VLLM_X": text})
    service = compose(recipe(campaign, "compose"))
    assert service["command"][2] == service["environment"]["VLLM_X"] == text
    (container,) = pod(recipe(campaign, "kubernetes"))["containers"]
    assert expanded(container["args"][2]) == expanded(container["env"][-1]["value"]) == text


def test_secrets_become_references_that_must_be_set(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hunter2hunter2")
    Path("own.yaml").write_text("model: org/model\napi-key: [hunter2hunter2]\nmax-num-seqs: 8\nenforce-eager: true\n")
    campaign = finished("HF_TOKEN=${HF_TOKEN} vllm serve --config own.yaml", CHANGE)
    found = recipe(campaign, "compose")
    assert "API_KEY" in compose(found, code=1, HF_TOKEN="t", API_KEY="")
    service = compose(found, HF_TOKEN="t", API_KEY="k")
    options = vllm_parser.parse(service["command"])
    assert (options["api_key"], options["max_num_seqs"], options["enforce_eager"]) == (["k"], 256, True)
    assert service["environment"] == {"HF_TOKEN": "t"} and options["config"] is None

    in_cluster = recipe(campaign, "kubernetes")
    (container,) = pod(in_cluster)["containers"]
    sources = {variable["name"]: variable["valueFrom"]["secretKeyRef"] for variable in container["env"]}
    assert "$(API_KEY)" in container["args"] and "optional" not in sources["API_KEY"] and "HF_TOKEN" in sources
    assert "hunter2" not in found.text + in_cluster.text


@pytest.mark.parametrize("start", ["vllm serve", "python -m vllm.entrypoints.openai.api_server"])
def test_a_config_files_options_become_the_arguments_that_vllm_made_of_them(start):
    Path("own.yaml").write_text("model: m\nenable-prefix-caching: false\nserved-model-name: [a, b]\nmax-num-seqs: 8\n")
    (container,) = pod(recipe(finished(f"{start} --config own.yaml"), "kubernetes"))["containers"]
    parse = partial(vllm_parser.parse, as_module="-m" in start)
    assert parse(container["args"]) == parse(["--config", "own.yaml", "--host", "0.0.0.0"])


@pytest.mark.parametrize("start", ["vllm serve m", "python -m sglang.launch_server --model-path m"])
def test_a_config_file_that_the_engine_ignored_is_not_shipped(start):
    Path("own.yaml").write_text("dtype: float16\n")
    text = recipe(finished(f"{start} --config=own.yaml"), "compose").text
    assert "float16" not in text and "ignores --config=FILE" in text


def test_local_files_are_mounted_where_the_arguments_name_them(tmp_path):
    Path("models/mine").mkdir(parents=True)
    command = "numactl -N 0 vllm serve models/mine --lora-modules sql=/adapters/sql --root-path /api --host localhost"
    change = {"--speculative-config": '{"model": "/hub/models--a--b/snapshots/c"}'}
    campaign = finished(f"CUDA_VISIBLE_DEVICES=5 {command}", change, cwd=str(tmp_path))
    found = recipe(campaign, "compose")
    service = compose(found)
    needed = [str(tmp_path / "models/mine"), "/adapters/sql", "/hub/models--a--b"]
    assert mounts(service) == {path: path for path in needed} and service["working_dir"] == str(tmp_path)
    assert gpus(service)["device_ids"] == ["5"] and "environment" not in service
    assert service["ports"][0]["host_ip"] == "127.0.0.1" and "numactl -N 0" in found.notes[0]
    assert [volume["hostPath"]["path"] for volume in pod(recipe(campaign, "kubernetes"))["volumes"][1:]] == needed


def test_the_users_own_container_keeps_its_image_and_options():
    command = (
        """docker run --rm --name trial --gpus '"device=2,3"' --ipc host -p 127.0.0.1:{port}:8000 -p 9090:9090 """
        "-v /data/hub:/root/.cache/huggingface:ro --mount type=volume,src=compiled,dst=/root/.cache/vllm -e HF_TOKEN "
        "--ulimit memlock=-1 --cap-add=SYS_NICE --oom-score-adj 5 {env} vllm/vllm-openai:v0.34.0 org/model -tp 2 {args}"
    )
    campaign = finished(command, CHANGE | {"env:VLLM_X": "1"}, **IN_DOCKER)
    found = recipe(campaign, "compose")
    service = compose(found, HF_TOKEN="t")
    assert (service["image"], service["ipc"], service["cap_add"]) == ("vllm/vllm-openai:v0.34.0", "host", ["SYS_NICE"])
    assert service["command"] == ["org/model", "-tp", "2", "--max-num-seqs", "256"] and not service["entrypoint"]
    assert service["environment"] == {"HF_TOKEN": "t", "VLLM_X": "1"} and gpus(service)["device_ids"] == ["2", "3"]
    assert [(port.get("host_ip"), port["target"]) for port in service["ports"]] == [("127.0.0.1", 8000), (None, 9090)]
    assert mounts(service) == {"/root/.cache/huggingface": "/data/hub", "/root/.cache/vllm": "compiled"}
    assert found.notes[0].endswith("yourself: --oom-score-adj 5")

    found = recipe(campaign, "kubernetes")
    assert pod(found)["volumes"][2]["persistentVolumeClaim"] == {"claimName": "compiled"}
    assert found.notes[-1].endswith("--publish 9090:9090 --ulimit memlock=-1 --cap-add SYS_NICE --oom-score-adj 5")


def test_a_container_named_as_its_image_gets_only_the_servers_arguments():
    campaign = finished("docker run --name vllm -p {port}:8000 vllm org/model", CHANGE, **IN_DOCKER)
    assert compose(recipe(campaign, "compose"))["command"] == ["org/model", "--max-num-seqs", "256"]


def test_a_pod_has_its_own_shared_memory_in_place_of_the_hosts():
    campaign = finished("docker run -v /dev/shm:/dev/shm -p {port}:8000 vllm/vllm-openai org/model", **IN_DOCKER)
    assert [volume["name"] for volume in pod(recipe(campaign, "kubernetes"))["volumes"]] == ["shm"]


@pytest.mark.parametrize(
    ("command", "options", "address"),
    [
        ("vllm serve org/model --host ::", {}, None),
        ("vllm serve org/model --host fd00::7", {}, "fd00::7"),
        ("docker run -p [::1]:{port}:8000 vllm/vllm-openai org/model", IN_DOCKER, "::1"),
    ],
)
def test_a_port_is_published_where_an_ipv6_server_listened(command, options, address):
    (port,) = compose(recipe(finished(command, **options), "compose"))["ports"]
    assert (port.get("host_ip"), port["published"], port["target"]) == (address, "8000", 8000)


@pytest.mark.parametrize(
    ("command", "options", "note"),
    [
        ("vllm serve org/model --host 127.0.0.1", {}, "add a NetworkPolicy"),
        ("docker run --net=host vllm/vllm-openai org/model --host localhost --port {port}", IN_DOCKER, "to 0.0.0.0"),
    ],
)
def test_a_pod_says_what_became_of_a_server_on_loopback(command, options, note):
    assert note in recipe(finished(command, **options), "kubernetes").text


def test_sglang_on_amd_gets_its_devices_and_listens_for_the_host():
    campaign = finished("python -m sglang.launch_server --model-path org/model --tp-size 4", kind="rocm")
    service = compose(recipe(campaign, "compose", image="my/sglang"))
    assert service["entrypoint"] == ["python3", "-m", "sglang.launch_server"]
    assert service["command"][-4:] == ["--host", "0.0.0.0", "--port", "30000"]
    assert [device["source"] for device in service["devices"]] == ["/dev/kfd", "/dev/dri"]
    (container,) = pod(recipe(campaign, "kubernetes", image="my/sglang"))["containers"]
    assert container["resources"] == {"limits": {"amd.com/gpu": 4}}


def test_an_image_that_moves_is_kept_with_a_warning():
    found = recipe(finished("docker run -p {port}:8000 vllm/vllm-openai:latest org/model", **IN_DOCKER), "compose")
    assert compose(found)["image"] == "vllm/vllm-openai:latest" and "Pin one that has vllm 0.35.0" in found.notes[0]


def test_a_requantized_model_is_mounted_from_beside_the_users_own():
    campaign = finished("llama-server --model /models/m.gguf", {"prepare:quantize": "Q8_0"}, kind="cpu")
    found = recipe(campaign, "compose", image="ghcr.io/ggml-org/llama.cpp:server")
    service = compose(found)
    assert list(mounts(service)) == ["/models/m-Q8_0.gguf"] and not service["entrypoint"] and "deploy" not in service
    assert "llama-quantize" in found.notes[0] and PREPARED not in found.text


@pytest.mark.parametrize("format", ["compose", "kubernetes"])
@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("vllm serve org/model", {"version": "0.36.0.dev12+gabc"}, "--image"),
        ("vllm serve org/model", {"kind": "rocm"}, "--image"),
        ("llama-server --model m.gguf", {}, "--image"),
        ("./server --port {port}", {}, "--image"),
        ("docker exec box vllm serve org/model", IN_DOCKER, "defined outside"),
    ],
)
def test_an_image_is_never_guessed(command, options, message, format):
    with pytest.raises(BadInput, match=message):
        recipe(finished(command, **options), format)
