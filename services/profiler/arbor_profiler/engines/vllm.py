"""vLLM's `vllm serve`."""

from pathlib import Path

from arbor_profiler.engines.python_server import PythonServer, parallel_size
from arbor_profiler.engines.support import torch_profiler
from arbor_profiler.engines.support.program import Program
from arbor_profiler.load.client import Client
from arbor_schemas.settings import ENV, Settings
from arbor_schemas.survey import Survey

_ON_BY_DEFAULT = ("--enable-prefix-caching", "--enable-chunked-prefill", "--async-scheduling")  # the help says None


class Vllm(PythonServer):
    name = "vllm"
    key_variable = "VLLM_API_KEY"
    variable_prefixes = ("VLLM_", "NCCL_", "RCCL_", "HIP_FORCE_", "TORCH_BLAS_", "PYTORCH_")
    modules = ("vllm.entrypoints.openai.api_server",)
    help_flag = "--help=all"
    variables_file = "envs.py"
    model_flag = "--model"
    tensor_flags = ("--tensor-parallel-size", "-tp")
    pipeline_flags = ("--pipeline-parallel-size", "-pp")
    data_flags = ("--data-parallel-size", "-dp")

    async def query(self, program: Program) -> Survey:
        survey = await super().query(program)
        assumed: Settings = {name: True for name in _ON_BY_DEFAULT if survey.flag(name)}
        defaults = {name: value for name, value in survey.settings.items() if name != self.model_flag}
        on_cpu = "cpu" in survey.version or program.launcher.environment.get("VLLM_TARGET_DEVICE") == "cpu"
        facts = survey.facts | {"gpu_offload": not on_cpu}
        return survey.model_copy(update={"settings": assumed | defaults, "facts": facts})

    def device_count(self, survey: Survey, settings: Settings) -> int:
        prefill_context = parallel_size(settings, ("--prefill-context-parallel-size", "-pcp"))
        return super().device_count(survey, settings) * prefill_context

    def profiler_settings(self, survey: Survey, folder: Path) -> Settings | None:
        if survey.facts.get("container"):  # a container cannot see the folder
            return None
        if not survey.flag("--profiler-config"):  # older releases use environment variables
            has_variable = "VLLM_TORCH_PROFILER_DIR" in str(survey.facts.get("variables", ""))
            variables = {"VLLM_TORCH_PROFILER_DIR": str(folder.absolute()), "VLLM_TORCH_PROFILER_WITH_STACK": "0"}
            return {ENV + name: value for name, value in variables.items()} if has_variable else None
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
