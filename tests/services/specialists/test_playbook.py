"""Which actions the playbooks offer, for a given engine, host and workload."""

from typing import get_args

import pytest

from arbor_schemas.actions import Domain
from arbor_schemas.events import CampaignStarted, HostSurveyed
from arbor_schemas.spec import Goal, Serve, Spec, Workload
from arbor_schemas.state import State
from arbor_schemas.survey import Flag, Hardware, Survey
from arbor_specialists import decide, playbook

FLAGS = (
    Flag(names=("--parallel", "-np")),
    Flag(names=("--kv-unified", "-kvu"), takes_value=False),
    Flag(names=("--cache-type-k", "-ctk"), choices=("f16", "q8_0")),
    Flag(names=("--gpu-layers", "-ngl", "--n-gpu-layers")),
)


def offered(flags=FLAGS, cores=2, **facts):
    facts = {"gpu_offload": False, "can_quantize": True, "model_type": "F16"} | facts
    survey = Survey(engine="llama.cpp", flags=flags, facts=facts, hardware=Hardware(cores=cores))
    return {action.name for action in playbook.actions(playbook.load("llama.cpp"), survey, Workload(concurrency=6))}


def test_only_flags_and_values_in_the_binarys_help_are_offered():
    assert {name for name in offered() if name.startswith("-")} == {
        "--parallel 6, --kv-unified",
        "--parallel 12, --kv-unified",
        "--cache-type-k q8_0",
    }


def test_an_action_whose_prerequisite_is_missing_is_not_offered():
    assert not any("--parallel" in name for name in offered(FLAGS[:1]))


def test_the_hardware_decides_on_offload_and_openmp():
    assert "--gpu-layers 999" in offered(gpu_offload=True) - offered()
    assert "OMP_WAIT_POLICY=active" in offered() - offered(gpu_offload=True) - offered(cores=1)


def test_only_a_full_precision_model_is_requantized():
    assert "quantize Q8_0" in offered() - offered(model_type="Q4_K_M") - offered(can_quantize=False)


def test_an_engine_without_a_playbook_has_no_entries():
    assert playbook.load("custom") == ()


def gpu_survey(engine, kind="cuda", **facts):
    """The survey of a release that has every flag in its playbook."""
    takes_value = {}
    for entry in playbook.load(engine):
        for key, value in {entry.key: entry.values[0].value, **entry.needs}.items():
            takes_value[key.partition(".")[0]] = isinstance(value, str)
    flags = tuple(Flag(names=(key,), takes_value=takes) for key, takes in takes_value.items() if key.startswith("-"))
    hardware = Hardware(kind=kind, devices=8, cores=64, features=("sm90",) if kind == "cuda" else ("gfx942",))
    facts = {"tp": "2", "moe": True, "max_seqs": "256", "graph_size": "256"} | facts
    return Survey(engine=engine, flags=flags, hardware=hardware, facts=facts)


def gpu_actions(survey, kept=None, **workload):
    return playbook.actions(playbook.load(survey.engine), survey, Workload(**workload), kept)


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
@pytest.mark.parametrize("kind", ["cuda", "rocm"])
def test_a_gpu_host_gets_a_few_dozen_actions_across_every_layer(engine, kind):
    actions = gpu_actions(gpu_survey(engine, kind))
    assert {action.domain for action in actions} == set(get_args(Domain))
    assert 20 < len(actions) < 48
    assert any("AITER" in action.name for action in actions) == (kind == "rocm")


def test_a_variable_that_the_release_lacks_is_not_offered():
    keys = {action.key for action in gpu_actions(gpu_survey("vllm", "rocm", variables="VLLM_ROCM_USE_AITER"))}
    assert {key for key in keys if key.startswith("env:VLLM_")} == {"env:VLLM_ROCM_USE_AITER"}


def test_a_value_needs_its_fact_and_a_keep_enables_further_actions():
    def names(kept=None, **facts):
        return {action.name for action in gpu_actions(gpu_survey("vllm", "rocm", **facts), kept)}

    assert names(half_tp="1") - names() == {"--tensor-parallel-size 1"}
    assert names({"env:VLLM_ROCM_USE_AITER": "1"}) - names() == {"VLLM_ROCM_USE_AITER_LINEAR=0"}


def offer(engine, **sections):
    spec = Spec(serve=Serve(command=("server",)), **sections)
    started = CampaignStarted.model_construct(spec=spec)
    surveyed = HostSurveyed(survey=gpu_survey(engine))
    state = State(id="c", started_at=0, clock=0, started=started, surveyed=surveyed)
    return decide.pending_offers(state)[0]


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_caching_and_speculation_wait_for_the_users_own_prompts(engine):
    generated = offer(engine)
    own = offer(engine, workload=Workload(dataset="prompts.jsonl"))
    assert {a.category for a in own.actions} - {a.category for a in generated.actions} == {
        "prefix-caching",
        "speculation",
    }
    assert "left alone" in generated.notes[0]
    assert not own.notes


def test_freezing_a_flag_freezes_the_fields_of_its_json():
    frozen = offer("vllm", goal=Goal(frozen=("--compilation-config",)))
    assert {action.key.partition(".")[0] for action in offer("vllm").actions if action not in frozen.actions} == {
        "--compilation-config"
    }


def test_an_action_that_another_would_enable_is_offered_with_that_prerequisite():
    about = {"category": "kernels", "why": "faster"}
    master = playbook.Entry(key="env:FAST", values=["1"], **about)
    detail = playbook.Entry(key="env:FAST_ATTENTION", values=["1"], when=("env:FAST = 1",), **about)
    actions = playbook.actions_with_follow_ups((master, detail), Survey(engine="custom"), Workload(), {})
    assert [action.name for action in actions] == ["FAST=1", "FAST_ATTENTION=1, FAST=1"]
