from arbor_schemas.spec import Workload
from arbor_schemas.survey import Flag, Hardware, Survey
from arbor_specialists import playbook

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
