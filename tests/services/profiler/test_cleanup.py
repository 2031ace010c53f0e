from arbor_profiler import cleanup
from arbor_profiler.source.builds import Builds
from arbor_schemas.measurements import Command
from tests.support.script import add_node
from tests.support.sim import simulate
from tests.support.world import World, with_fields


def test_builds_that_are_not_in_use_are_kept_to_a_few(campaign, tmp_path):
    add_node(campaign, {"build:X": "0"})
    builds = Builds.of(campaign.state, tmp_path)
    copies = [builds.folder_for(settings, []) for settings in ({}, *({"build:X": str(n)} for n in range(20)))]
    for copy in copies:
        copy.mkdir(parents=True)
        (copy / "built").touch()
    cleanup.remove_unused_builds(campaign.state, tmp_path)
    assert len(builds.most_recent_first()) == 6 and all(copy.exists() for copy in copies[:2])


def test_the_end_clears_away_all_but_what_a_result_or_another_campaign_names(tmp_path):
    handed_back, refused, others = files = [tmp_path / f"{name}.gguf" for name in ("q8", "q4", "other")]
    for file in files:
        file.touch()
    world = World({}, fault=lambda *_: with_fields(command=Command(words=("server", str(handed_back)))))
    first, second = simulate(world, 3, name="first").state, simulate(World({}), 3, name="second").state
    (tmp_path / "sources/first/copy").mkdir(parents=True)
    cleanup.mark_in_use("running", [others], tmp_path)
    cleanup.mark_in_use("first", files, tmp_path)
    cleanup.remove_campaign_files(first, tmp_path)
    cleanup.mark_in_use("second", [handed_back], tmp_path)
    cleanup.remove_campaign_files(second, tmp_path)
    assert handed_back.exists() and others.exists() and not refused.exists()
    assert not (tmp_path / "sources/first").exists()
