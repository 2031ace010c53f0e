"""SGLang's `sglang serve`."""

from pathlib import Path

from arbor_profiler.engines.python_server import PythonServer, parallel_size
from arbor_profiler.engines.support import torch_profiler
from arbor_profiler.load.client import Client
from arbor_schemas.settings import Settings
from arbor_schemas.survey import Survey


class Sglang(PythonServer):
    name = "sglang"
    variable_prefixes = ("SGLANG_", "NCCL_", "RCCL_", "ROCM_QUICK_", "HIP_FORCE_", "TORCH_BLAS_", "PYTORCH_")
    modules = ("sglang.launch_server",)
    variables_file = "srt/environ.py"
    metrics_flag = "--enable-metrics"
    model_flag = "--model-path"
    tensor_flags = ("--tp-size", "--tensor-parallel-size", "--tp")
    pipeline_flags = ("--pp-size", "--pipeline-parallel-size")
    data_flags = ("--dp-size", "--data-parallel-size", "--dp")

    def device_count(self, survey: Survey, settings: Settings) -> int:
        # Before SGLang 1.0, data-parallel attention shares the devices of the tensor-parallel group.
        shared = parallel_size(settings, self.data_flags) if settings.get("--enable-dp-attention") else 1
        return max(1, super().device_count(survey, settings) // shared)

    def profiler_settings(self, survey: Survey, folder: Path) -> Settings | None:
        return None if survey.facts.get("container") else {}  # a container cannot see the folder

    async def start_profile(self, client: Client, folder: Path) -> None:
        options = {"output_dir": str(folder.absolute()), "with_stack": False, "record_shapes": False}
        await torch_profiler.call(client, "/start_profile", options | {"activities": ["CPU", "GPU"]})

    async def stop_profile(self, client: Client, folder: Path) -> list[Path]:
        return await torch_profiler.stop(client, folder)


ENGINE = Sglang()
