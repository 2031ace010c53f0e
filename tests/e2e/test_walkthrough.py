"""docs/walkthrough.md on the GPU test bed: its commands as the page has them, and its script."""

import shutil
import subprocess
import sys

import pytest
from ruamel.yaml import YAML

import arbor_inference
from tests.gpu_host import truth
from tests.gpu_host.conftest import build_host, start  # noqa: F401
from tests.support import manual
from tests.support.terminal import BackgroundCommand, arbor, ask, eventually
from tests.support.typed import mismatches

PAGE = manual.ROOT / "docs/walkthrough.md"
EXAMPLE = manual.ROOT / "examples/release"
WORKLOAD = truth.Workload(streams=16, input_tokens=256, output_tokens=128, requests=32)
TOLERANCE = 0.15  # the claim includes HTTP and the client, which the server's own clock leaves out


@pytest.fixture
def host(build_host, tmp_path, monkeypatch):  # noqa: F811
    """The test works on this host, in a copy of the example's folder."""
    host = build_host(seed=0, gpus=2, occupied=[], device="H100", speedup=1)
    for name, value in host.environment().items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    folder = shutil.copytree(EXAMPLE, tmp_path / "release")
    monkeypatch.chdir(folder)
    campaign = YAML().load(folder / "campaign.yaml")
    campaign["workload"]["soak"] = "1s"
    campaign["serve"]["stop"] = ["true"]  # with `stop`, other programs' use of the processor voids no trial
    YAML().dump(campaign, folder / "campaign.yaml")
    return host


def test_the_page_shows_the_examples_files():
    shown = [*manual.blocks(PAGE, "yaml"), *manual.blocks(PAGE, "python")]
    assert shown == [(EXAMPLE / name).read_text() for name in ("vllm.yaml", "campaign.yaml", "release.py")]


@pytest.mark.alone
def test_the_pages_commands_ship_a_config_file_with_the_claimed_speed(host, start, tmp_path):  # noqa: F811
    plan, run, steer, recipe, _ = manual.commands(PAGE)
    assert "--data-parallel-size" in arbor(*plan).stdout
    assert host.launches() == []
    with BackgroundCommand(run, tmp_path / "progress.txt") as running:
        eventually(lambda: "Campaign" in running.log())
        arbor(*steer)
        running.communicate()
        assert running.returncode == 0, running.log()
    arbor(*recipe)
    check_steering(host)
    check_shipped_server(host, start)


@pytest.mark.alone
def test_the_pages_script_does_the_same(host, start):  # noqa: F811
    subprocess.run([sys.executable, "release.py"], check=True)
    check_steering(host)
    campaign = arbor_inference.Campaign("triage")
    assert mismatches(campaign.status(require=["gain"]), arbor_inference.Result) == []
    assert mismatches(campaign.recipe("vllm-config"), arbor_inference.Recipe) == []
    assert mismatches(arbor_inference.plan("campaign.yaml"), arbor_inference.Plan) == []
    check_shipped_server(host, start)


def check_steering(host):
    launched = [" ".join(launch["words"]) for launch in host.launches()]
    assert [words for words in launched if "--max-num-batched-tokens 4096" in words]
    assert not [words for words in launched if "--data-parallel-size" in words]
    assert 8 < len(launched) <= 10


def check_shipped_server(host, start):  # noqa: F811
    result = ask("status")
    variables = ask("recipe", "--format", "vllm-config")["start"]["env"]
    [words] = manual.commands(PAGE, "vllm")
    server = start(host, " ".join(["vllm", *words]), **variables)

    original = truth.of(host.world, ["vllm", "serve", "--config", "vllm.yaml"], workload=WORKLOAD)
    measured = truth.of(host.world, result["best"]["command"], result["best"]["env"], WORKLOAD)
    shipped = truth.of(host.world, ["vllm", *host.launches()[-1]["words"]], variables, WORKLOAD)
    assert shipped == measured
    assert not shipped.damages(original)
    assert shipped.limits.lost_since(original.limits) == []

    bench = [word.replace(":8000", f":{server.port}") for word in manual.commands(PAGE)[-1]]
    claimed = result["after"]["throughput"] * result["after"]["devices"]
    assert result["gain"]["ratio"] == pytest.approx(shipped.throughput / original.throughput, rel=TOLERANCE)
    assert claimed == pytest.approx(shipped.throughput, rel=TOLERANCE)
    assert claimed == pytest.approx(ask(*bench)["after"]["throughput"], rel=TOLERANCE)
