"""What is asked of the engine before a campaign starts: its flags, and its device."""

import pytest

from arbor_profiler.host import hardware
from arbor_schemas.errors import BadInput

HELP = """usage: vllm serve [options]

options:
  --quantization QUANTIZATION, -q QUANTIZATION
  --kv-cache-dtype {auto,fp8}
  --compilation-config COMPILATION_CONFIG
  --tp-size TP_SIZE
"""


@pytest.fixture
def freeze(paste, folder):
    (folder / "bin/vllm").write_text(f'#!/bin/sh\ntouch "$SEEN"\necho "{HELP}"\n')
    return lambda *names, **options: paste("vllm serve m", sections={"goal": {"frozen": names}}, **options)


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("--quantisation", "--quantization"),
        ("quantization", "--quantization"),
        ("--kv-cahce-dtype=fp8", "--kv-cache-dtype"),
    ],
)
def test_a_near_miss_in_frozen_is_refused_with_a_suggestion(freeze, name, meant):
    with pytest.raises(BadInput, match=f"goal.frozen: .* did you mean {meant}\\?"):
        freeze(name)


def test_real_and_unrelated_frozen_names_pass(freeze):
    freeze("-q", "--kv-cache-dtype=fp8", "--compilation-config.mode", "--ctx-size", "--context")


def test_the_engine_is_not_asked_about_variables_nor_in_a_fleet(freeze, folder):
    freeze("VLLM_USE_V1", "prepare:quantize")
    assert "once the campaign starts" in freeze("--quantisation", fleet=True).notes[0]
    assert not (folder / "seen").exists()


def test_a_custom_servers_flags_are_known_from_its_knobs(paste):
    with pytest.raises(BadInput, match="did you mean --batch"):
        paste("srv --port 1", sections={"goal": {"frozen": ["--bacth"]}, "knobs": [{"flag": "--batch"}]})


@pytest.mark.parametrize(
    ("command", "devices", "concurrency"),
    [
        ("llama-server -m model.gguf", "", 8),
        ("llama-server -m model.gguf", "  CUDA0: H100 (81000 MiB, 80000 MiB free)", 64),
        ("llama-server -m model.gguf -ngl 0", "  CUDA0: H100 (81000 MiB, 80000 MiB free)", 8),
        ("sglang serve --device cpu", "", 8),
        ("sglang serve", "", 64),
        ("docker run --net host vllm/vllm-openai m", "", 8),
        ("docker run --net host --gpus all vllm/vllm-openai m", "", 64),
    ],
)
def test_on_a_gpu_host_the_defaults_go_by_the_device_that_the_server_uses(
    paste, folder, monkeypatch, command, devices, concurrency
):
    monkeypatch.setattr(hardware, "gpu_count", lambda: 8)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    answer = f"-m,    --model FNAME                    model path\nAvailable devices:\n{devices}"
    (folder / "bin/llama-server").write_text(f"#!/bin/sh\necho '{answer}'\n")
    assert paste(command, stop="true").spec.workload.concurrency == concurrency


def test_asking_a_container_for_its_help_never_stops_a_running_campaigns(paste, folder):
    (folder / "bin/docker").write_text(f'#!/bin/sh\necho "$@" >> "$SEEN"\necho "{HELP}"\n')
    command = "docker run --name trial -p {port}:8000 vllm/vllm-openai m"
    with pytest.raises(BadInput, match="did you mean --quantization"):
        paste(command, stop="docker rm -f trial", sections={"goal": {"frozen": ["--quantisation"]}})
    words = (folder / "seen").read_text().split()
    assert "trial-help" in words and "trial" not in words


def test_a_frozen_value_that_the_flag_does_not_have_is_refused(freeze):
    with pytest.raises(BadInput, match="has no value fp7"):
        freeze("--kv-cache-dtype=fp7")
