"""vLLM's `vllm serve`."""

from pathlib import Path

from arbor_profiler.engines import torch_profiler
from arbor_profiler.engines.program import Program
from arbor_profiler.engines.python_server import PythonServer, size
from arbor_profiler.load.client import Client
from arbor_schemas.settings import ENV, Settings
from arbor_schemas.survey import Survey

_ON_UNLESS_REFUSED = ("--enable-prefix-caching", "--enable-chunked-prefill", "--async-scheduling")  # help says None


class Vllm(PythonServer):
    name = "vllm"
    key_variable = "VLLM_API_KEY"
    variables = ("VLLM_", "NCCL_", "RCCL_", "HIP_FORCE_", "TORCH_BLAS_", "PYTORCH_")
    modules = ("vllm.entrypoints.openai.api_server",)
    help_flag = "--help=all"
    variables_file = "envs.py"
    model_flag = "--model"
    tensor_flags = ("--tensor-parallel-size", "-tp")
    pipeline_flags = ("--pipeline-parallel-size", "-pp")
    data_flags = ("--data-parallel-size", "-dp")

    async def ask(self, program: Program) -> Survey:
        found = await super().ask(program)
        assumed: Settings = {name: True for name in _ON_UNLESS_REFUSED if found.flag(name)}
        defaults = {name: value for name, value in found.settings.items() if name != self.model_flag}
        on_cpu = "cpu" in found.version or program.launcher.environment.get("VLLM_TARGET_DEVICE") == "cpu"
        facts = found.facts | {"gpu_offload": not on_cpu}
        return found.model_copy(update={"settings": assumed | defaults, "facts": facts})

    def devices(self, survey: Survey, settings: Settings) -> int:
        return super().devices(survey, settings) * size(settings, ("--prefill-context-parallel-size", "-pcp"))

    def profiling(self, survey: Survey, folder: Path) -> Settings | None:
        if survey.facts.get("container"):  # it cannot see the folder
            return None
        if not survey.flag("--profiler-config"):  # as releases before it had it
            older = "VLLM_TORCH_PROFILER_DIR" in str(survey.facts.get("variables", ""))
            variables = {"VLLM_TORCH_PROFILER_DIR": str(folder.absolute()), "VLLM_TORCH_PROFILER_WITH_STACK": "0"}
            return {ENV + name: value for name, value in variables.items()} if older else None
        return {
            "--profiler-config.profiler": "torch",
            "--profiler-config.torch_profiler_dir": str(folder.absolute()),
            "--profiler-config.torch_profiler_with_stack": "false",
            "--profiler-config.torch_profiler_dump_cuda_time_total": "false",
            "--profiler-config.ignore_frontend": "true",
        }

    async def start_profile(self, client: Client, folder: Path) -> None:
        await torch_profiler.call(client, "/start_profile")

    async def stop_profile(self, client: Client, folder: Path) -> list[Path]:
        return await torch_profiler.stop(client, folder)


ENGINE = Vllm()
