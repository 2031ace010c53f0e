"""SGLang's `sglang serve`."""

from pathlib import Path

from arbor_profiler.engines import torch_profiler
from arbor_profiler.engines.python_server import PythonServer, size
from arbor_profiler.load.client import Client
from arbor_schemas.settings import Settings
from arbor_schemas.survey import Survey


class Sglang(PythonServer):
    name = "sglang"
    variables = ("SGLANG_", "NCCL_", "RCCL_", "ROCM_QUICK_", "HIP_FORCE_", "TORCH_BLAS_", "PYTORCH_")
    modules = ("sglang.launch_server",)
    variables_file = "srt/environ.py"
    model_flag = "--model-path"
    tensor_flags = ("--tp-size", "--tensor-parallel-size", "--tp")
    pipeline_flags = ("--pp-size", "--pipeline-parallel-size")
    data_flags = ("--dp-size", "--data-parallel-size", "--dp")

    def devices(self, survey: Survey, settings: Settings) -> int:
        shared = size(settings, self.data_flags) if settings.get("--enable-dp-attention") else 1  # before 1.0
        return max(1, super().devices(survey, settings) // shared)

    def profiling(self, survey: Survey, folder: Path) -> Settings | None:
        return None if survey.facts.get("container") else {}  # a container cannot see the folder

    async def start_profile(self, client: Client, folder: Path) -> None:
        options = {"output_dir": str(folder.absolute()), "with_stack": False, "record_shapes": False}
        await torch_profiler.call(client, "/start_profile", options | {"activities": ["CPU", "GPU"]})

    async def stop_profile(self, client: Client, folder: Path) -> list[Path]:
        return await torch_profiler.stop(client, folder)


ENGINE = Sglang()
