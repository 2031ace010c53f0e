"""Asking the engine about itself disturbs neither colleagues nor a running campaign."""

import pytest

from tests.services.profiler import nvml
from tests.services.profiler.nvml import Device

LLAMA_SERVER = """#!/bin/sh
echo "[${CUDA_VISIBLE_DEVICES-all}]" >> "$SEEN"
echo '-m,    --model FNAME                    model path'
echo 'Available devices:'
[ -z "${CUDA_VISIBLE_DEVICES-all}" ] || echo '  CUDA0: H100 (81000 MiB, 80000 MiB free)'
"""


@pytest.mark.parametrize(("used", "shown"), [((0, 0), "[all]"), ((70_000, 0), "[1]"), ((70_000, 70_000), "[]")])
def test_llama_server_lists_only_idle_gpus_and_still_counts_as_a_gpu_build(paste, folder, monkeypatch, used, shown):
    nvml.install(monkeypatch, [Device(f"GPU-query-{number}", used=size) for number, size in enumerate(used)])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    (folder / "bin/llama-server").write_text(LLAMA_SERVER)
    assert paste("llama-server -m model.gguf").spec.workload.concurrency == 64
    assert set((folder / "seen").read_text().split()) == {shown}


@pytest.mark.parametrize(
    ("stop", "is_asked"),
    [("docker rm -f trial sidecar", False), ("docker rm -f sidecar trial", False), ("docker stop -t 5 trial", True)],
)
def test_a_container_is_asked_only_if_stop_ends_nothing_else(paste, folder, stop, is_asked):
    command = "docker run --name trial -p {port}:8000 vllm/vllm-openai m"
    paste(command, stop=stop, sections={"goal": {"frozen": ["--quantisation"]}})
    assert (folder / "seen").exists() == is_asked
