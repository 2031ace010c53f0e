"""The guides' files and commands, as their pages have them, with less load and fewer launches."""

import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.gpu_host.conftest import build_host  # noqa: F401
from tests.support import manual
from tests.support.claude import one_kernel_task, tool_call
from tests.support.deployment import free_address
from tests.support.terminal import arbor, ask
from tests.support.tree import create_source_tree

DOCS = manual.ROOT / "docs"
LIGHT_LOAD = {"concurrency": 16, "requests": 16, "soak": "1s"}
SHORT_REQUESTS = {"input_tokens": "64-96", "output_tokens": "32-48"}
PREFILL_BOUND = {"input_tokens": "1500-2500", "output_tokens": "4-8"}  # a limit binds at a load that two cores can send


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def host(build_host, monkeypatch):  # noqa: F811
    host = build_host(seed=0, gpus=2, occupied=[], device="H100", speedup=1)
    for name, value in host.environment().items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return host


def files_shown(page):
    return [YAML().load(block) for block in manual.blocks(DOCS / page, "yaml")]


def save_shortened(name, campaign, **workload):
    campaign["workload"].update(LIGHT_LOAD | workload)
    campaign["budget"]["launches"] = 10
    campaign["serve"]["stop"] = ["true"]  # with `stop`, other programs' use of the processor voids no trial
    YAML().dump(campaign, Path(name))


@pytest.mark.alone
def test_vllm_is_tuned_within_its_limits(host):
    chat, capacity = files_shown("tune-vllm.md")
    save_shortened("chat.yaml", chat, **SHORT_REQUESTS)
    capacity["goal"]["limits"] = {"ttft_p95": "400ms"}
    save_shortened("capacity.yaml", dict(chat) | capacity, **PREFILL_BOUND)

    *_, explained, _, flags, loads = [arbor(*words).stdout for words in manual.commands(DOCS / "tune-vllm.md")]

    assert "kept" in explained
    assert "--enforce-eager" in flags
    assert Path("chat.html").exists()
    assert "meets the limits up to" in loads
    assert not [launch for launch in host.launches() if "--quantization" in launch["words"]]


@pytest.mark.alone
def test_own_traffic_opens_speculation(host):
    page = DOCS / "your-traffic.md"
    requests, questions = manual.blocks(page, "json")
    Path("requests.jsonl").write_text(requests)
    Path("questions.jsonl").write_text(questions)
    [campaign] = files_shown(page.name)
    campaign["goal"]["frozen"] = ["--quantization", "--kv-cache-dtype"]  # too few launches to spend any on a refusal
    save_shortened("support.yaml", campaign)

    _, _, plan, _ = [arbor(*words).stdout for words in manual.commands(page)]

    assert "--speculative-config" in plan.partition("Skipped")[0]


def test_the_trace_brings_its_own_rate(host):
    page = DOCS / "your-traffic.md"
    Path("trace.csv").write_text(*manual.blocks(page, "csv"))
    [campaign] = files_shown(page.name)
    YAML().dump({"serve": campaign["serve"], "workload": {"dataset": "trace.csv"}}, Path("trace.yaml"))
    assert ask("check", "trace.yaml")["workload"]["rate"] > 0


def test_claudes_patch_is_reported_and_applies(claude, bubblewrap, tmp_path):
    [campaign] = files_shown("patch-kernels.md")
    campaign["serve"] = create_source_tree(tmp_path, token_ms=40)
    campaign["workload"] = {"input_tokens": 8, "output_tokens": 8, "concurrency": 8, "requests": 8}
    YAML().dump(campaign, Path("kernels.yaml"))
    steps = [
        tool_call("edit", path="kernel.py", old="SPEED = 1.0", new="SPEED = 10.0"),
        tool_call("finish", title="Sleep less"),
    ]
    claude.script = one_kernel_task(steps)
    _, _, tree, _, spent, recipe = [arbor(*words) for words in manual.commands(DOCS / "patch-kernels.md")]

    assert "kept" in tree.stdout
    assert "SPEED = 10.0" in Path("kernels.html").read_text()
    assert "patch review" in spent.stdout
    assert "git apply" in recipe.stderr
    subprocess.run(["git", "apply", ask("recipe")["patch"]], cwd="engine", check=True)
    assert "SPEED = 10.0" in Path("engine/kernel.py").read_text()


@pytest.mark.alone
def test_an_added_host_serves_a_campaign(host, background, nats_server, monkeypatch):
    monkeypatch.setenv("ARBOR_NATS_SERVER", str(nats_server))
    save_shortened("chat.yaml", files_shown("tune-vllm.md")[0], **SHORT_REQUESTS)
    *setup, run, query, revoke = manual.commands(DOCS / "add-hosts.md")
    address = free_address()
    services = []
    for words in setup:
        if words[0] == "serve":
            services.append(background(*words))
        else:
            arbor(*(word.replace("head.example.org", address) for word in words))

    monkeypatch.setenv("ARBOR_CREDENTIALS", "me.json")
    assert ask(*run)["ending"] == "gain"
    assert ask(*query) == [{"profiler": "gpu-1", "launches": len(host.launches())}]

    broker, *members = services
    for member in members:
        member.terminate()
        assert member.wait() == 0
    arbor(*revoke)
    broker.terminate()
    assert broker.wait() == 0
