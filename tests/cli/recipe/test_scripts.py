"""The script and the flags, as bash reads them, and which answer a recipe is made of."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from arbor_cli.recipe import Options, write
from arbor_cli.view import result
from arbor_schemas.errors import BadInput
from arbor_schemas.events import CampaignSteered
from arbor_schemas.views.campaign_json import campaign_json
from tests.cli.recipe.campaigns import PREPARED, finished, recipe, started
from tests.cli.report.test_report import section_text
from tests.support.frontiers import SPECULATION, frontier_world
from tests.support.patches import Patch, PatchCampaign
from tests.support.reopening import reopen
from tests.support.sim import simulate
from tests.support.world import World, crash, with_fields

AWKWARD = "a b'\"$HOME `x` \\\n# é\x1b"
SHOW = "import json, os, sys; print(json.dumps([sys.argv[1:], os.environ.get('VLLM_X'), os.getcwd()]))"


def bash(script, **env):
    """With a `vllm` that prints its arguments, a variable and its folder."""
    Path("vllm").write_text(f"#!{sys.executable}\n{SHOW}\n")
    Path("vllm").chmod(0o755)
    env["PATH"] = f"{Path.cwd()}:{os.environ['PATH']}"
    return subprocess.run(["bash", "-c", script], env=env, cwd="/", capture_output=True, text=True)


def test_the_script_starts_the_answer_word_for_word(tmp_path):
    change = {"--chat-template": AWKWARD, "env:VLLM_X": AWKWARD}
    script = recipe(finished("vllm serve ./model --api-key ${KEY}", change, cwd=str(tmp_path)), "shell").text
    words = ["serve", "./model", "--api-key", "k $y", "--chat-template", AWKWARD]
    assert json.loads(bash(script, KEY="k $y").stdout) == [words, AWKWARD, str(tmp_path)]
    assert bash(script, KEY="").returncode and "\x1b" not in script


def test_the_script_names_no_folder_that_it_does_not_need(tmp_path):
    assert str(tmp_path) not in recipe(finished("vllm serve org/model", cwd=str(tmp_path)), "shell").text


def test_the_flags_are_only_those_that_changed():
    command = "A=1 vllm serve org/model -tp 2 --max-num-seqs=32 --enforce-eager --disable-log-stats"
    change = {"--max-num-seqs": "256", "--enforce-eager": False, "--disable-log-stats": False}
    text = recipe(finished(command, change | {"--chat-template": AWKWARD, "env:VLLM_X": "a b"}), "flags").text
    words = json.loads(bash(f'changed=(\n{text})\nvllm "${{changed[@]}}"').stdout)[0]
    assert words == ["VLLM_X=a b", "--max-num-seqs", "256", "--no-enforce-eager", "--chat-template", AWKWARD]
    assert "# in place of --max-num-seqs=32\n" in text and text.endswith("# remove --disable-log-stats\n")


@pytest.mark.parametrize("change", [None, {"--max-num-seqs": "256"}])
@pytest.mark.parametrize("own_choice", ["", "CUDA_VISIBLE_DEVICES=2,3 "])
def test_the_answer_names_only_the_gpus_that_the_users_command_named(change, own_choice):
    campaign = finished(f"{own_choice}vllm serve org/model", change, devices=(1,))
    state = campaign.state
    assert campaign_json(state, None)["best"]["env"] == state.spec.serve.env
    texts = [recipe(campaign, format).text for format in ("shell", "flags", "vllm-config", "compose", "kubernetes")]
    for text in *texts, "\n".join(result.result_lines(state)), section_text(campaign, "recipe"):
        assert "CUDA_VISIBLE_DEVICES=3" not in text and "PCI_BUS_ID" not in text


@pytest.mark.parametrize("format", ["shell", "flags"])
def test_a_requantized_model_is_made_anew_and_not_taken_from_the_profiler(format):
    found = recipe(finished("llama-server --model m.gguf", {"prepare:quantize": "Q8_0"}), format)
    assert "First run: llama-quantize --allow-requantize m.gguf m-Q8_0.gguf Q8_0\n" in found.text
    assert "--model m-Q8_0.gguf" in found.text and PREPARED not in found.text


def test_an_answer_with_a_build_of_its_own_says_so_in_every_format():
    source = {"source": "/src/vllm", "build": (("make", "{options}"),)}
    campaign = finished("vllm serve org/model", {"build:FAST": "ON"}, **source)
    for format in "shell", "flags", "vllm-config":
        assert "first run: make -DFAST=ON\n" in recipe(campaign, format).text
    for format in "compose", "kubernetes":
        assert "first run: make -DFAST=ON\n" in recipe(campaign, format, image="mine").text
        with pytest.raises(BadInput, match="build of its own"):
            recipe(campaign, format)


def test_a_patch_is_applied_by_the_name_that_it_is_handed_over_under():
    found = recipe(PatchCampaign([Patch("gemm", 1.5)], 0.01).run(), "flags")
    assert "git apply sim.patch" in found.notes[0] and found.notes[0] in found.text


def test_an_answer_on_fewer_devices_says_how_many_replicas_the_load_needs():
    campaign = finished("vllm serve org/model -tp 4", {"--tensor-parallel-size": "2"}, goal={"allow": ["device_count"]})
    (note,) = recipe(campaign, "shell").notes
    assert "takes 2 devices instead of 4" in note and "replica" in note


def test_tuning_variables_that_the_trials_inherited_are_named():
    campaign = finished("vllm serve org/model", inherited={"NCCL_P2P_DISABLE": "1", "VLLM_CACHE_ROOT": "/scratch"})
    (note,) = recipe(campaign, "shell").notes
    assert "NCCL_P2P_DISABLE=1" in note and "scratch" not in note


@pytest.mark.parametrize("format", ["shell", "flags", "vllm-config", "compose", "kubernetes"])
def test_a_gain_that_misses_the_limits_says_so(format):
    campaign = finished("vllm serve org/model", {"--max-num-seqs": "256"}, goal={"limits": {"ttft_p95": 0.001}})
    assert "# It was not shown to meet goal.limits: ttft_p95 is" in recipe(campaign, format).text


def test_a_gain_whose_accuracy_was_not_checked_says_so():
    state = finished("vllm serve org/model", {"--max-num-seqs": "256"}).state
    for trial in filter(lambda trial: trial.measurement, state.trials):
        state = state.with_trial(trial.replace(measurement=with_fields(probe=None)(trial.measurement)))
    assert "not shown to be accurate: it was not checked" in write(state, "shell", Options()).text


def test_a_campaign_without_an_answer_has_no_recipe():
    with pytest.raises(BadInput, match="has not finished"):
        recipe(started("vllm serve org/model"), "shell")
    with pytest.raises(BadInput, match="ended without an answer"):
        recipe(simulate(World({}, fault=lambda settings, trial: crash("no such model"))), "shell")


def test_a_campaign_that_goes_on_gives_its_proved_answer_until_that_is_banned():
    campaign = reopen(finished("vllm serve org/model", {"--max-num-seqs": "256"}))
    found = recipe(campaign, "flags")
    assert "--max-num-seqs 256" in found.text and "goes on" in found.title
    campaign.must("operator", CampaignSteered(bans=("--max-num-seqs",)))
    with pytest.raises(BadInput, match="has not finished"):
        recipe(campaign, "flags")


def test_a_frontiers_command_is_chosen_by_its_load():
    campaign = simulate(frontier_world(1.3, SPECULATION), launches=24)
    assert "--draft on" in recipe(campaign, "shell", load=6).text
    assert "--draft" not in recipe(campaign, "shell", load=256).text
    for load in None, 4096:
        with pytest.raises(BadInput, match=r"give --load .*\n  At 4 to .*\n  At .* to 512"):
            recipe(campaign, "shell", load=load)
