from arbor_profiler import cleanup
from arbor_profiler.source.builds import Builds
from arbor_schemas.measurements import Command
from arbor_schemas.spec import Goal, Workload
from tests.support.reopening import reopen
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


def world_of_models(folder, **fields):
    """Each value of --weights is launched with a prepared file of that name."""

    def fault(settings, trial):
        return with_fields(command=Command(words=("server", str(folder / f"{settings['--weights']}.gguf"))))

    return World({"--weights": ["F16", "Q8", "Q4"]}, fault=fault, noise=0.005, **fields)


def models_left(state, folder):
    files = [folder / "Q8.gguf", folder / "Q4.gguf"]
    for file in files:
        file.touch()
    cleanup.mark_in_use(state.id, files, folder)
    cleanup.remove_campaign_files(state, folder)
    return [file.stem for file in files if file.exists()]


def test_the_model_of_an_answer_from_before_a_reopening_stays(tmp_path):
    campaign = simulate(world_of_models(tmp_path, speed=lambda settings: 2 ** (settings["--weights"] == "Q8")))
    assert not reopen(campaign, bans=("--weights",)).run().handed_back
    assert models_left(campaign.state, tmp_path) == ["Q8"]


def test_the_model_of_each_of_a_frontiers_commands_stays(tmp_path):
    def speed_at_load(settings, load):
        return {"F16": 1, "Q8": 1.4, "Q4": 2 if load <= 2 else 0.6}[settings["--weights"]]

    options = {"goal": Goal(metric="frontier"), "workload": Workload(sweep=(1, 2, 4, 8, 16, 32))}
    state = simulate(world_of_models(tmp_path, speed_at_load=speed_at_load, options=options)).state
    assert state.result.parts
    assert models_left(state, tmp_path) == ["Q8", "Q4"]
