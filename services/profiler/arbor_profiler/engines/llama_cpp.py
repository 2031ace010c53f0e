"""llama.cpp's `llama-server`."""

import hashlib
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from arbor_profiler.engines import gguf_header, llama_help
from arbor_profiler.engines.custom import Engine
from arbor_profiler.engines.program import Program
from arbor_profiler.errors import Fault
from arbor_profiler.host import locks
from arbor_profiler.process.launcher import Launcher
from arbor_schemas.settings import Settings, Value
from arbor_schemas.survey import Survey

_PREFIXES = ("env", "nice", "ionice", "chrt", "taskset", "numactl", "stdbuf", "{env}")  # run the rest, on this host
_GPU = re.compile(r"^ +(?!BLAS|CPU|RPC|AMX|Accelerate)\w+: .*\([1-9]\d* MiB", re.MULTILINE)


class LlamaCpp(Engine):
    name = "llama.cpp"
    takes_address = True
    key_variable = "LLAMA_API_KEY"
    variables = ("LLAMA_ARG_", "GGML_")

    def recognises(self, command: Sequence[str]) -> bool:
        end = self.program_end(command)
        return end == 1 or (end > 1 and Path(command[0]).name in _PREFIXES)

    def program_end(self, command: Sequence[str]) -> int:
        return next((i + 1 for i, word in enumerate(command) if Path(word).name.startswith("llama-server")), 0)

    async def ask(self, program: Program) -> Survey:
        devices = ""
        flags, defaults = llama_help.parse(await program.ask("--help"))
        version = re.search(r"version: (.+)", await program.ask("--version"))
        with suppress(Fault):  # old builds lack it
            devices = await program.ask("--list-devices")
        facts: Settings = {"gpu_offload": bool(_GPU.search(devices.partition("Available devices")[2]))}
        return Survey(
            engine=self.name, version=version[1] if version else "", flags=flags, settings=defaults, facts=facts
        )

    def examine(self, survey: Survey, command: Sequence[str], launcher: Launcher) -> Survey:
        file = _model(survey, launcher)
        header = gguf_header.read(file) if file else {}
        whole = bool(header) and header.get("split.count", "0") in ("0", "1")
        facts = {**survey.facts, **_facts(header), "can_quantize": whole and bool(self._quantizer(command, launcher))}
        settings = dict(survey.settings)
        if "model_type" in facts:
            settings["prepare:quantize"] = facts["model_type"]
        if settings.get("--threads") == "-1" and (cores := psutil.cpu_count(logical=False)):
            settings["--threads"] = str(cores)  # the host's physical cores, whatever the affinity or quota
        model = header.get("general.name") or Path(str(settings.get("--hf-repo") or settings.get("--model", ""))).name
        return survey.model_copy(update={"model": model[:200], "facts": facts, "settings": settings})

    async def prepare(
        self, step: str, value: Value, survey: Survey, command: Sequence[str], launcher: Launcher, folder: Path
    ) -> Settings:
        if step != "quantize":
            return await super().prepare(step, value, survey, command, launcher, folder)
        if not isinstance(value, str) or not re.fullmatch(r"[A-Za-z]\w*", value):
            raise Fault("error", f"{value} is not a type of quantization, such as Q8_0")
        source, program = _model(survey, launcher), self._quantizer(command, launcher)
        if not source or not program:
            raise Fault("error", "requantizing needs llama-quantize, and a model in one local file")
        return {"--model": str(await _quantize(program, source, value, launcher, folder))}

    def _quantizer(self, command: Sequence[str], launcher: Launcher) -> str | None:
        word = launcher.secrets.resolve(command[self.options_start(command) - 1])
        path = launcher.environment.get("PATH", os.defpath)
        server = shutil.which(launcher.cwd / word if os.sep in word else word, path=path)
        beside = [str(Path(server).parent), str(Path(server).resolve().parent)] if server else []
        return shutil.which("llama-quantize", path=os.pathsep.join([*beside, path]))


def _model(survey: Survey, launcher: Launcher) -> Path | None:
    if survey.facts.get("container") or survey.settings.keys() & {"--hf-repo", "--model-url", "--docker-repo"}:
        return None
    file = launcher.cwd / launcher.secrets.resolve(str(survey.settings.get("--model", "")))
    return file if file.is_file() else None


def _facts(header: dict[str, str]) -> Settings:
    family = header.get("general.architecture")
    facts = {
        "architecture": family,
        "model_type": gguf_header.model_type(header),
        "layers": header.get(f"{family}.block_count"),
        "train_context": header.get(f"{family}.context_length"),
    }
    return {name: value for name, value in facts.items() if value}


async def _quantize(program: str, source: Path, kind: str, launcher: Launcher, folder: Path) -> Path:
    status = source.stat()
    identity = hashlib.sha256(repr((source.resolve(), status.st_size, status.st_mtime_ns)).encode()).hexdigest()
    target = folder.absolute() / f"{source.stem}-{identity[:12]}-{kind}.gguf"
    if target.exists():
        return target
    folder.mkdir(parents=True, exist_ok=True)
    partial = target.with_suffix(".partial")  # one name, so what a killed run left is written over
    async with locks.on(folder) as held:
        try:
            if not target.exists():
                words = [program, "--allow-requantize", str(source), str(partial), kind]
                await replace(launcher, locks=(*launcher.locks, held)).run(words)
                partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    return target


ENGINE = LlamaCpp()
