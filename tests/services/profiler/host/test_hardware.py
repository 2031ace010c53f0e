from pathlib import Path

import pytest

from arbor_profiler.host import hardware


@pytest.mark.parametrize(
    ("kind", "env", "numbers"),
    [
        ("cuda", {}, [0, 1, 2]),
        ("cuda", {"CUDA_VISIBLE_DEVICES": ""}, []),
        ("cuda", {"CUDA_VISIBLE_DEVICES": "2,GPU-0,-1,1"}, [2, 0]),
        ("rocm", {"ROCR_VISIBLE_DEVICES": "1,2", "HIP_VISIBLE_DEVICES": "1"}, [2]),
    ],
)
def test_only_visible_gpus_count(kind, env, numbers):
    found = [hardware.Gpu(kind, number, f"GPU-{number}abc", "", 0, "") for number in range(3)]
    chosen = hardware.visible_gpus(found, env)
    assert [gpu.number for gpu in chosen] == numbers
    assert not chosen or hardware.visible_gpus(found, hardware.visibility_variables(chosen)) == chosen


def test_amd_gpus_are_those_with_a_device_file(tmp_path):
    for node, (units, minor) in enumerate([(0, 0), (416, 128), (416, 129)]):
        (tmp_path / str(node)).mkdir()
        text = f"simd_count {units}\ndrm_render_minor {minor}\ngfx_target_version 90010\n"
        (tmp_path / str(node) / "properties").write_text(text)
    (tmp_path / "renderD129").touch()
    assert [(gpu.number, gpu.architecture) for gpu in hardware.amd_gpus(tmp_path, tmp_path)] == [(0, "gfx90a")]


def test_a_quota_above_our_control_group_counts(tmp_path):
    (tmp_path / "pod").mkdir()
    (tmp_path / "pod/cpu.max").write_text("max 100000\n")
    (tmp_path / "cpu.max").write_text("250000 100000\n")
    assert hardware.cpu_quotas(tmp_path, Path("pod")) == [3]
