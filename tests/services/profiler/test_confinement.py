"""The GPUs that Arbor locks and checks are those that the server gets."""

import os
import shlex

import pytest

from arbor_profiler import dispatch
from arbor_profiler.command import confinement
from arbor_profiler.errors import Fault
from arbor_profiler.host import hardware, occupancy
from arbor_profiler.source.source_copy import _sandbox_environment
from arbor_profiler.survey import survey
from arbor_schemas.spec import Serve
from tests.services.profiler import nvml
from tests.services.profiler.gpu_host import POOL
from tests.services.profiler.nvml import Device


@pytest.fixture(autouse=True)
def host(bench, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return nvml.install(monkeypatch, [Device(uuid) for uuid in POOL])


def serve_of(command, **fields):
    return Serve(command=tuple(shlex.split(command)), **fields)


def numbers(serve):
    pool = hardware.campaign_gpus(serve)
    confinement.check_stays_in_pool(serve, pool)
    return [gpu.number for gpu in pool]


@pytest.mark.parametrize(
    "command", ["docker run --gpus '\"device=2,3\"' image", "bash -c 'CUDA_VISIBLE_DEVICES=2,3 srv {args}'"]
)
def test_devices_may_repeat_the_gpus_that_the_command_selects(command):
    assert numbers(serve_of(command, devices=(2, 3))) == numbers(serve_of(command, devices=(0, 1))) == [2, 3]
    for devices in [(1, 2), (1,)]:
        with pytest.raises(Fault, match="GPU 2, 3"):
            numbers(serve_of(command, devices=devices))


async def test_a_build_gets_the_idle_one_of_the_selected_gpus(host):
    host[2].used = 70_000
    narrowed = await occupancy.on_idle_gpus(serve_of("docker run --gpus device=1,2 image", devices=(1, 2)))
    assert [gpu.number for gpu in hardware.campaign_gpus(narrowed)] == [1]


async def test_a_container_that_would_leave_the_allocation_is_refused(bench, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    assert numbers(serve_of("docker run --gpus all image")) == [2, 3]
    assert numbers(serve_of("docker run --gpus all -e CUDA_VISIBLE_DEVICES image -ts 1,1")) == [2, 3]
    command = ("docker", "run", "--gpus", "all", "image", "--tensor-split", "1,1")
    with pytest.raises(Fault, match=r"among GPU 0, 1, 2, 3, but .* allows only GPU 2, 3"):
        await survey(bench.spec(command=command))


@pytest.mark.parametrize(
    ("options", "expected"),
    [("--env-file f", [3]), ("--env-file=f", [3]), ("-e CUDA_VISIBLE_DEVICES=1 --env-file f", [1])],
)
def test_an_env_file_chooses_gpus(tmp_path, options, expected):
    (tmp_path / "f").write_text("A=1\nCUDA_VISIBLE_DEVICES=3\n# CUDA_VISIBLE_DEVICES=0\n")
    serve = serve_of(f"docker run --gpus all {options} image", cwd=str(tmp_path))
    assert numbers(serve) == expected and dispatch.is_pinned(serve)


@pytest.mark.parametrize(
    "serve",
    [
        serve_of("vllm serve m", env={"CUDA_VISIBLE_DEVICES": "${GPUS}"}),
        serve_of("env CUDA_VISIBLE_DEVICES=${GPUS} vllm serve m"),
        serve_of("docker run --gpus device=${GPUS} image"),
    ],
)
def test_a_profilers_own_variable_chooses_gpus(monkeypatch, serve):
    monkeypatch.setenv("GPUS", "1,2")
    assert numbers(serve) == [1, 2]


@pytest.mark.parametrize(
    ("serve", "shown", "command"),
    [
        (serve_of("srv", devices=(3,)), "3", "srv"),
        (serve_of("srv", devices=(2,)), "", "srv"),
        (serve_of("srv", devices=(2,), share_devices=True), "2", "srv"),
        (serve_of("env CUDA_VISIBLE_DEVICES=2,3 srv -dev CUDA1"), "3", "env CUDA_VISIBLE_DEVICES=3 srv"),
        (serve_of("docker run --gpus all image"), "0,1,3", "docker run --gpus all image"),
        (serve_of("docker run --gpus device=2,3 image"), "1", "docker run --gpus device=2,3 image"),
    ],
)
def test_a_query_is_shown_only_idle_gpus_of_the_pool(host, serve, shown, command):
    host[2].used = 70_000
    pool = hardware.campaign_gpus(serve)
    asked = confinement.query_on_idle_gpus(serve, pool, occupancy.look(pool)).serve
    assert (asked.env["CUDA_VISIBLE_DEVICES"], " ".join(asked.command)) == (shown, command)


def test_patched_code_gets_no_variable_that_may_be_a_secret():
    environment = {**os.environ, "DBPASS": "open-sesame", "PGPASS": "123456", "TP": "2"}
    inside = _sandbox_environment(environment, serve_of("srv ${DBPASS} ${PGPASS} ${TP}"))
    assert [inside[name] == environment[name] for name in ("DBPASS", "PGPASS", "TP")] == [False, False, True]
