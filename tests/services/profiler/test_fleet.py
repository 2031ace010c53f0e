"""Which profiler takes a trial, on which devices, and what it clears away afterwards."""

import asyncio
import tarfile
from dataclasses import dataclass
from io import BytesIO

import pytest

from arbor_common import trees
from arbor_profiler import cleanup, dispatch, offers
from arbor_profiler.errors import Fault
from arbor_profiler.host import hardware, locks
from arbor_profiler.source.builds import Builds
from arbor_profiler.survey import survey
from arbor_profiler.trial import Job, measure
from arbor_schemas import events as e
from arbor_schemas.measurements import Command
from arbor_schemas.spec import Serve
from arbor_schemas.survey import Hardware, Survey
from arbor_schemas.views.summary import waiting_for
from tests.support.script import compare, grow, keep
from tests.support.sim import Campaign, author, simulate
from tests.support.world import World, reads

GPUS = [hardware.Gpu("cuda", number, f"GPU-{number}", "H100", 80 << 30, "sm90") for number in range(4)]
POOL = tuple(gpu.uuid for gpu in GPUS)
H100 = Survey(engine="vllm", version="1", model="m", hardware=Hardware(kind="cuda", name="H100", devices=4))


@dataclass
class Vllm(World):
    def survey(self):
        return H100


@pytest.fixture
def campaign(monkeypatch):
    monkeypatch.setattr(hardware, "installed", lambda: GPUS)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return Campaign(Vllm({}))


def order(campaign, node, purpose="screen", seed=1, **options):
    trial = len(campaign.state.trials)
    campaign.must(
        "orchestrator", e.TrialOrdered(trial=trial, node=node, purpose=purpose, seed=seed, seconds=9, **options)
    )
    return campaign.state.trials[trial]


def test_a_host_offers_a_slot_for_each_launch_that_fits(campaign):
    assert offers.offer(campaign.state, H100) == e.DevicesOffered(devices=POOL, slots=4)


@pytest.mark.parametrize(
    ("change", "obstacle"),
    [
        ({"version": "2"}, "its engine is vllm 2, not vllm 1"),
        ({"hardware": Hardware(kind="cuda", name="A100")}, "its device is A100, not H100"),
    ],
)
def test_an_unlike_host_offers_nothing_and_the_campaign_says_why(campaign, change, obstacle):
    campaign.must("profiler", offers.offer(campaign.state, H100.model_copy(update=change)))
    order(campaign, 0, "calibrate")
    assert not dispatch.owed(campaign.state, "profiler")
    assert waiting_for(campaign.state) == f"a profiler with H100 that can serve it (profiler: {obstacle})"


def test_the_campaign_file_can_ask_for_hardware():
    offers.check_hardware(Serve(command=("x",), hardware="cuda h100"), H100)
    with pytest.raises(Fault, match="asks for MI300, and this host has H100"):
        offers.check_hardware(Serve(command=("x",), hardware="MI300"), H100)


def test_a_host_with_too_few_gpus_does_not_become_the_campaigns():
    with pytest.raises(Fault, match="takes 8 GPUs, and this host has 4"):
        offers.check_hardware(
            Serve(command=("x",)), H100.model_copy(update={"settings": {"--tensor-parallel-size": "8"}})
        )


def test_a_tensor_parallel_trial_gets_neighbouring_gpus_together(campaign):
    trial = order(campaign, grow(campaign, {"--tensor-parallel-size": "2"}))
    assert dispatch.groups(campaign.state, trial, POOL) == [POOL[:2], POOL[2:]]
    assert dispatch.groups(campaign.state, trial, POOL[:1]) == []


def test_both_arms_of_a_pair_get_the_devices_of_the_wider(campaign):
    node = grow(campaign, {"--tensor-parallel-size": "2"})
    campaign.must("orchestrator", e.ComparisonOpened(comparison=0, purpose="confirm", node=node, pairs=2))
    narrow = order(campaign, 0, "confirm", comparison=0)
    assert dispatch.groups(campaign.state, narrow, POOL) == [POOL[:2], POOL[2:]]
    campaign.must("profiler", e.WorkClaimed(work="trial/0", devices=POOL[2:]))
    wide = order(campaign, node, "confirm", comparison=0)
    assert dispatch.groups(campaign.state, wide, POOL) == [POOL[2:]]
    elsewhere = e.WorkClaimed(work="trial/1", devices=POOL[:2])
    assert campaign.say("profiler", elsewhere) == "not the devices of the pair's other arm"


def test_what_was_measured_on_an_older_baseline_keeps_nothing(campaign):
    stale = compare(campaign, grow(campaign, {"--a": "1"}))
    keep(campaign, {"--b": "1"})
    assert campaign.say("orchestrator", stale.model_copy(update={"proposal": 1})) == "the comparison is over"


def test_trials_go_to_the_least_busy_profiler(campaign):
    for name in "ab":
        campaign.must(author("profiler", name), e.DevicesOffered(devices=(f"GPU-{name}",)))
    trials = [order(campaign, 0, "calibrate") for _ in range(2)]
    assert [dispatch.first_choice(campaign.state, trial) for trial in trials] == ["a", "b"]


async def test_a_server_sees_only_its_own_gpus_and_the_pasted_command_names_none(campaign, bench):
    spec = bench.spec()
    spec = bench.spec(command=("sh", "-c", 'echo "sees $CUDA_VISIBLE_DEVICES"; exec "$@"', "sh", *spec.serve.command))
    job = Job(spec, await survey(spec), order(campaign, 0).order, {}, devices=POOL[2:])
    measurement = await measure(job, bench, bench.folder)
    assert b"sees 2,3" in bench[measurement.log] and not measurement.command.env


async def test_gpus_are_held_side_by_side_and_the_processor_alone(bench):
    async def takes(device):
        async with asyncio.timeout(0.2), locks.hold([device]):
            pass

    async with locks.hold(POOL[:1]):
        assert await locks.first_free([POOL[:2], POOL[2:]]) == POOL[2:]
        await takes(POOL[1])
        for busy in POOL[0], "cpu@host":
            with pytest.raises(TimeoutError):
                await takes(busy)
    await takes("cpu@host")


async def test_whoever_needs_the_whole_processor_is_not_overtaken(bench):
    served = []

    async def takes(device):
        async with locks.hold([device]):
            served.append(device)

    async with locks.hold(POOL[:1]):
        waiting = [asyncio.create_task(takes(device)) for device in (locks.CPU, POOL[1])]
        await asyncio.wait(waiting, timeout=0.2)
    await asyncio.gather(*waiting)
    assert served == [locks.CPU, POOL[1]]


def test_a_tree_travels_whole_and_always_as_the_same_bytes(tmp_path):
    for name in "src/a.c", ".git/config", "build/CMakeCache.txt":
        (file := tmp_path / "tree" / name).parent.mkdir(parents=True)
        file.write_text(name)
    (tmp_path / "tree/run").symlink_to("src/a.c")
    (tmp_path / "tree/src/a.c").chmod(0o755)
    trees.unpack(packed := trees.pack(tmp_path / "tree"), copy := tmp_path / "far/copy")
    assert sorted(path.name for path in copy.rglob("*")) == ["a.c", "run", "src"]
    assert (copy / "run").read_text() == "src/a.c" and (copy / "run").stat().st_mode & 0o100
    assert trees.pack(copy) == packed


def test_an_archive_writes_nothing_outside_its_folder(tmp_path):
    with tarfile.open(fileobj=(buffer := BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("../../escaped"))
    with pytest.raises(tarfile.FilterError):
        trees.unpack(buffer.getvalue(), tmp_path / "copy")
    assert not list(tmp_path.iterdir())


def test_builds_that_are_not_in_use_are_kept_to_a_few(campaign, tmp_path):
    grow(campaign, {"build:X": "0"})
    builds = Builds.of(campaign.state, tmp_path)
    copies = [builds.place_of(settings, []) for settings in ({}, *({"build:X": str(n)} for n in range(20)))]
    for copy in copies:
        copy.mkdir(parents=True)
        (copy / "built").touch()
    cleanup.trim(campaign.state, tmp_path)
    assert len(builds.latest_first()) == 6 and all(copy.exists() for copy in copies[:2])


def test_the_end_clears_away_all_but_what_a_result_or_another_campaign_names(tmp_path):
    handed_back, refused, others = files = [tmp_path / f"{name}.gguf" for name in ("q8", "q4", "other")]
    for file in files:
        file.touch()
    world = World({}, fault=lambda *_: reads(command=Command(words=("server", str(handed_back)))))
    first, second = simulate(world, 3, name="first").state, simulate(World({}), 3, name="second").state
    (tmp_path / "sources/first/copy").mkdir(parents=True)
    cleanup.used("running", [others], tmp_path)
    cleanup.used("first", files, tmp_path)
    cleanup.ended(first, tmp_path)
    cleanup.used("second", [handed_back], tmp_path)
    cleanup.ended(second, tmp_path)
    assert handed_back.exists() and others.exists() and not refused.exists()
    assert not (tmp_path / "sources/first").exists()
