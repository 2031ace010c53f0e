"""A host on which colleagues come and go."""

import asyncio
import inspect
import re
import shlex
import sys

import pynvml
import pytest

from arbor_profiler import dispatch, offers, reservation
from arbor_profiler.errors import Fault
from arbor_profiler.host import compile_caches, hardware, locks, notes, occupancy, sensors, telemetry
from arbor_profiler.host.intruders import Intruders
from arbor_profiler.survey import survey
from arbor_profiler.trial import Job, measure
from arbor_schemas.spec import Serve
from tests.services.profiler import nvml
from tests.services.profiler.bench import until
from tests.services.profiler.gpu_host import H100, POOL, Vllm, order
from tests.services.profiler.nvml import Device
from tests.support.script import add_node
from tests.support.sim import Campaign

ANY = Serve(command=("x",))


@pytest.fixture
def host(bench, monkeypatch):
    monkeypatch.setattr(occupancy, "POLL_INTERVAL", 0.02)
    return nvml.install(monkeypatch, [Device(uuid) for uuid in POOL])


@pytest.fixture
def campaign(host):
    return Campaign(Vllm({}))


def with_serve(state, **changes):
    spec = state.spec.model_copy(update={"serve": state.spec.serve.model_copy(update=changes)})
    return state.replace(started=state.started.model_copy(update={"spec": spec}))


def test_every_name_that_is_asked_of_nvml_exists():
    source = "".join(inspect.getsource(module) for module in (hardware, sensors))
    assert [name for name in re.findall(r"\bnvml\.(\w+)", source) if not hasattr(pynvml, name)] == []


@pytest.mark.parametrize(
    ("state", "occupied"),
    [
        ({}, False),
        ({"old_driver": True}, False),
        ({"used": 900, "graphics": {7: 600, 8: 300}, "compute": {8: 300}, "busy": 3}, False),  # a desktop
        ({"used": 30, "compute": {7: 30}}, False),  # an MPS daemon
        ({"used": 200, "compute": {7: 200}}, True),
        ({"used": 520}, True),  # its process is hidden
        ({"used": 2000, "old_driver": True}, True),
        ({"used": 9000, "graphics": {7: 9000}}, True),
        ({"busy": 80}, True),
    ],
)
def test_what_occupies_a_gpu(host, state, occupied):
    host[1] = Device("GPU-1", **state)
    assert [gpu.occupied for gpu in occupancy.look(hardware.installed_gpus())] == [False, occupied, False, False]


async def test_the_offer_follows_colleagues_and_not_our_own_launches(host, campaign):
    host[0].used = 70_000
    first = offers.offer(campaign.state, H100)
    assert (first.devices, first.slots) == (POOL[1:], 3)
    async with locks.hold(POOL[:2]):
        host[1].used = 70_000
        assert offers.revised_offer(campaign.state, first) is None
    host[2].used = host[3].used = 70_000
    full = offers.revised_offer(campaign.state, first)
    assert not full.devices and "occupy GPU 0, 1, 2, 3" in full.obstacle
    assert offers.offer(with_serve(campaign.state, share_devices=True), H100).devices == POOL
    host[0].used = 0
    assert offers.revised_offer(campaign.state, full).devices == POOL[:1]


@pytest.mark.parametrize(("occupied", "groups"), [([0], [(2, 3)]), ([0, 3], [(1, 2)]), ([0, 1, 3], [])])
def test_neighbours_are_chosen_among_the_idle(host, campaign, occupied, groups):
    for number in occupied:
        host[number].used = 70_000
    offer = offers.offer(campaign.state, H100)
    campaign.must("profiler", offer)
    trial = order(campaign, add_node(campaign, {"--tensor-parallel-size": "2"}))
    expected = [tuple(POOL[number] for number in group) for group in groups]
    assert dispatch.device_groups(campaign.state, trial, offer.devices) == expected
    if not groups:
        with pytest.raises(Fault, match="occupy GPU 0, 1, 3"):
            reservation.idle_groups(campaign.state, trial)


async def test_a_launch_looks_again_and_waits_for_a_gpu(host, campaign):
    async def reserve():
        async with reservation.hold(campaign.state, lambda: [POOL[:1], POOL[1:2]]) as (group, _):
            return group

    host[0].used = host[1].used = 70_000
    waiting = asyncio.create_task(reserve())
    assert not (await asyncio.wait([waiting], timeout=0.1))[0]
    host[1].used = 0
    assert await waiting == POOL[1:2]


async def test_a_server_that_takes_all_it_sees_is_shown_the_idle_ones(host, bench):
    host[0].used = 70_000
    found = await survey(bench.spec())
    assert (found.hardware.devices, found.notes[0].subject) == (3, "fewer_gpus")
    narrowed = await occupancy.on_idle_gpus(Serve(command=("x",), devices=(2, 0)))
    assert narrowed.devices == (2,)


@pytest.mark.parametrize(
    ("command", "numbers", "pinned"),
    [
        ("vllm serve m", [0, 1, 2, 3], False),
        ("env CUDA_VISIBLE_DEVICES=3,1 vllm serve m", [3, 1], True),
        ("sglang serve --base-gpu-id=2", [0, 1, 2, 3], True),
        ("llama-server -dev CUDA1", [0, 1, 2, 3], True),
        ("sglang serve --device cuda", [0, 1, 2, 3], False),
        ("docker run --gpus all image", [0, 1, 2, 3], False),
        ("docker run --gpus '\"device=2,3\"' image", [2, 3], True),
        ("docker run --gpus device=2,3 -e CUDA_VISIBLE_DEVICES=1 image", [3], True),
        ("docker run --gpus 2 image", [0, 1], True),
        ("podman run --device nvidia.com/gpu=1 image", [1], True),
    ],
)
def test_a_command_may_choose_its_own_gpus(host, command, numbers, pinned):
    serve = Serve(command=tuple(shlex.split(command)))
    assert ([gpu.number for gpu in hardware.campaign_gpus(serve)], dispatch.is_pinned(serve)) == (numbers, pinned)


def test_launches_that_would_share_a_port_run_one_at_a_time(host, campaign):
    state = with_serve(campaign.state, command=("sglang", "serve", "--nccl-port", "5000"))
    assert offers.offer(state, H100).slots == 1


async def launch(bench, campaign, *flags, **serve):
    spec = bench.spec(*flags, workload={"requests": 1}, **serve)
    timed = order(campaign, 0).order.model_copy(update={"seconds": 60})
    return await measure(Job(spec, await survey(bench.spec()), timed, {}, devices=POOL[2:3]), bench, bench.folder)


async def test_a_container_is_told_its_gpus_and_keeps_its_caches_but_the_answer_is_plain(host, bench, campaign):
    docker = bench.folder / "docker"
    docker.write_text('#!/bin/sh\necho "$@"\nexit 1\n')
    docker.chmod(0o755)
    command = (str(docker), "run", "--gpus", "all", "image")
    result = await launch(bench, campaign, command=command)
    assert b"-e CUDA_VISIBLE_DEVICES=2 image" in bench.data[result.log] and result.command.words == command
    volumes = compile_caches.container_volumes(["-v", "/a:/root/.cache/huggingface", "-v", "/b:/root/.cache/vllm/:rw"])
    assert [word.partition(":")[2] for word in volumes[1::2]] == ["/root/.cache/sglang", "/root/.cache/flashinfer"]


@pytest.mark.parametrize("stays", [False, True])
async def test_memory_that_outlasts_our_server_is_a_colleagues_only_if_it_stays(
    host, bench, campaign, monkeypatch, stays
):
    monkeypatch.setattr(telemetry, "_RELEASE_SECONDS", 0.3 if stays else 30)
    running = asyncio.create_task(launch(bench, campaign, "--mode", "crash-start"))
    await until(bench.pids)
    host[2].used = 70_000
    if not stays:
        await until(lambda: not bench.survivors())
        assert not (await asyncio.wait([running], timeout=0.3))[0]
        host[2].used = 0
    result = await running
    assert (result.telemetry.gpu_intruded, result.failure.kind) == (stays, "host" if stays else "exit")


async def test_no_server_starts_on_a_gpu_that_was_taken_during_a_build(host, bench, campaign):
    host[2].used = 70_000
    result = await launch(bench, campaign)
    assert (result.telemetry.gpu_intruded, result.failure.kind, result.log) == (True, "host", None)


@pytest.mark.parametrize(
    ("listings", "ours", "seen"),
    [
        ([{1}, {1, 2}, {1, 2}], {1, 2}, False),
        ([{1}, {1, 9}, {1, 9}, {1}], {1}, True),
        ([{1}, {1, 9}, {1}], {1}, False),  # perhaps one of ours, which ended before it could be listed
        ([{8}, {8, 9}, {8, 9}], {1}, False),  # the host's ids, seen from a container
        ([{8}, {8, 9}, {8}], {1}, True),
    ],
)
def test_a_colleague_who_comes_and_goes_is_noticed(listings, ours, seen):
    intruders = Intruders()
    for listing in listings:
        intruders.observe(listing, ours)
        intruders.observe_under_load(listing)
    assert intruders.seen(server_failed=False) == seen


def test_mig_slices_are_devices_of_their_own(host, monkeypatch):
    slices = {0: Device("MIG-a", "H100 MIG 2g"), 2: Device("MIG-b", "H100 MIG 2g", used=900), 3: Device("MIG-c", "1g")}
    host[:] = [Device("GPU-0", slices=slices)]
    pool = hardware.campaign_gpus(ANY)
    assert [(gpu.label, gpu.occupied) for gpu in occupancy.look(pool)] == [("0:0", False), ("0:2", True)]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-c")
    assert hardware.visibility_variables(hardware.campaign_gpus(ANY))["CUDA_VISIBLE_DEVICES"] == "MIG-c"


def test_a_failed_gpu_does_not_hide_the_others(host):
    host[1].lost = True
    assert hardware.visibility_variables(hardware.campaign_gpus(ANY))["CUDA_VISIBLE_DEVICES"] == "GPU-0,GPU-2,GPU-3"


def test_without_amd_smi_occupancy_is_read_from_files_and_the_user_is_told(bench, tmp_path, monkeypatch):
    files = {}
    for node, used in ((2, 284 << 20), (3, 90 << 30)):
        topology = f"sys/class/kfd/kfd/topology/nodes/{node}"
        files[f"{topology}/properties"] = f"simd_count 1216\ndrm_render_minor {126 + node}\n"
        files[f"{topology}/mem_banks/0/properties"] = f"size_in_bytes {192 << 30}\n"
        files[f"sys/class/drm/renderD{126 + node}/device/mem_info_vram_used"] = f"{used}\n"
        files[f"dev/dri/renderD{126 + node}"] = ""
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    nvml.install(monkeypatch, [])
    monkeypatch.setenv("ARBOR_SYSROOT", str(tmp_path))
    monkeypatch.setitem(sys.modules, "amdsmi", None)
    monkeypatch.setattr(notes.shutil, "which", lambda *_, **__: None)
    gpus = hardware.installed_gpus()
    assert [gpu.occupied for gpu in occupancy.look(gpus)] == [False, True]
    assert [note.subject for note in notes.missing_tools(gpus, may_be_python=True)] == ["amdsmi", "py-spy"]
