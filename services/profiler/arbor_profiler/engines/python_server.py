"""What vLLM and SGLang share: a Python package, argparse, Hugging Face's models, and PyTorch's profiler."""

import json
import math
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from arbor_profiler.command import options, wrappers
from arbor_profiler.engines.base import Engine
from arbor_profiler.engines.support import argparse_help, hf_model
from arbor_profiler.engines.support.program import Program
from arbor_profiler.errors import Fault
from arbor_profiler.process.launcher import Launcher
from arbor_schemas.secrets import NAME_AND_VALUE, is_secret, is_unsafe_to_log
from arbor_schemas.settings import Settings, as_number
from arbor_schemas.survey import Survey

# Runs in the engine's own Python. It reads the package without importing it, which would take as long as the help.
_INSPECT_SCRIPT = """\
import importlib.metadata as m, importlib.util as u, pathlib, re, sys
name, file = sys.argv[1:]
text = pathlib.Path(u.find_spec(name).origin).parent.joinpath(file).read_text("utf-8")
print("release", m.version(name), *sorted(set(re.findall(rf"\\b{name.upper()}_[A-Z0-9_]+", text))))"""
_MAX_WEIGHT_SHARE = 0.85  # of a device's memory
_NO_MODEL_NOTE = (
    "The model's config.json was not found on this host, so it is taken to be dense and not quantized. "
    "If that is wrong, download the model and start again."
)


class PythonServer(Engine):
    takes_address = True
    modules: tuple[str, ...]  # the modules for `python -m` that start the server, as `NAME serve` does
    help_flag = "--help"
    variables_file: str  # the file in the package that lists its environment variables
    model_flag: str
    tensor_flags: tuple[str, ...]  # each with its aliases, which matter where the help could not be read
    pipeline_flags: tuple[str, ...]
    data_flags: tuple[str, ...]

    def program_end(self, command: Sequence[str]) -> int:
        for index, (word, following) in enumerate(pairwise(command)):
            runs_script = Path(word).name == self.name and following == "serve"
            runs_module = word == "-m" and following in self.modules
            if runs_script or runs_module:
                return index + 2
        return 0

    async def query(self, program: Program) -> Survey:
        flags, defaults = argparse_help.parse(await program.run_with(self.help_flag))
        version, variables = await self._version_and_variables(program)
        facts: Settings = {"variables": variables} if variables else {}
        return Survey(engine=self.name, version=version, flags=flags, settings=defaults, facts=facts)

    async def _version_and_variables(self, program: Program) -> tuple[str, str]:
        """Both are empty if a wrapper hides the engine's Python."""
        end = self.program_end(program.words)
        if not end:
            return "", ""
        try:
            python = replace(program, words=_python_command(program.words[:end], program.launcher))
            output = await python.run_with("-c", _INSPECT_SCRIPT, self.name, self.variables_file)
        except (Fault, OSError):
            return "", ""
        match = re.search(r"^release (\S+)(.*)", output, re.MULTILINE)
        return (match[1], match[2].strip()) if match else ("", "")

    def add_model_facts(self, survey: Survey, command: Sequence[str], launcher: Launcher) -> Survey:
        words = command[self.options_start(command) :]
        given = options.read(words, survey)
        if "--config" in given:
            config_file = launcher.cwd / launcher.secrets.resolve(str(given["--config"]))
            given = options.read(_config_file_options(config_file), survey) | given
        first_positional = next(iter(options.positionals(words, survey)), "")
        model = str(given.get(self.model_flag) or first_positional)
        revision = str(given.get("--revision", "main"))
        model_facts = hf_model.facts(launcher.secrets.resolve(model), revision, launcher.cwd, launcher.environment)
        facts = (model_facts or {"note": _NO_MODEL_NOTE}) | survey.facts
        survey = survey.model_copy(update={"model": Path(model).name[:200], "settings": survey.settings | given})
        return survey.model_copy(update={"facts": facts | self._parallelism_facts(survey, facts)})

    def device_count(self, survey: Survey, settings: Settings) -> int:
        return math.prod(self._parallel_sizes(settings)) if survey.facts.get("gpu_offload", True) else 1

    def _parallel_sizes(self, settings: Settings) -> list[int]:
        return [parallel_size(settings, flags) for flags in (self.tensor_flags, self.pipeline_flags, self.data_flags)]

    def _parallelism_facts(self, survey: Survey, facts: Settings) -> Settings:
        """The parallel sizes in force, and the neighbouring ones that the heads, weights and devices allow."""
        tp, pp, dp = self._parallel_sizes(survey.settings)
        heads = as_number(facts.get("heads")) or 0
        weight_bytes = as_number(facts.get("weight_bytes")) or 0
        max_bytes_per_device = _MAX_WEIGHT_SHARE * (survey.hardware.memory or math.inf)
        sizes = {"tp": tp, "pp": pp, "dp": dp, "twice_pp": 2 * pp, "twice_dp": 2 * dp}
        if tp % 2 == 0 and weight_bytes / (tp // 2 * pp) <= max_bytes_per_device:
            sizes["half_tp"] = tp // 2
        has_devices_for_twice = 2 * self.device_count(survey, survey.settings) <= survey.hardware.devices
        if heads % (2 * tp) == 0 and has_devices_for_twice:
            sizes["twice_tp"] = 2 * tp
        return {
            "tp_flag": survey.canonical(self.tensor_flags[0]),
            **{name: str(size) for name, size in sizes.items()},
        }


def parallel_size(settings: Settings, aliases: Sequence[str]) -> int:
    """The size that is set under any of a flag's aliases, and at least 1."""
    values = [str(settings.get(alias)) for alias in aliases]
    return max([1, *(int(value) for value in values if value.isdecimal())])


def _python_command(program: Sequence[str], launcher: Launcher) -> list[str]:
    """The command for the Python that runs `python -m MODULE` or `NAME serve`."""
    *prefix, word, _ = program
    follows_python = bool(prefix) and Path(prefix[-1]).name.startswith("python")
    if word == "-m" or follows_python:
        return prefix
    word = launcher.secrets.resolve(word)
    has_own_path = bool(prefix) and os.sep not in word  # a prefix such as `uv run` has its own PATH
    if wrappers.container_options(program) or has_own_path:
        return [*prefix, "python3"]
    script = Path(launcher.which(word) or word).resolve()
    shebang = re.match(r"#!(.*python.*)", script.read_text(errors="replace"))
    interpreter = shebang[1].split() if shebang else [str(script.with_name("python"))]
    return [*prefix, *interpreter]


def _config_file_options(file: Path) -> list[str]:
    """The options in a `--config` file, without secrets, since settings are published.

    A bad file gives none: the server itself will say what is wrong with it.
    """
    with suppress(OSError, ValueError, YAMLError, AttributeError, TypeError):
        words = []
        for name, value in YAML(typ="safe").load(file.read_text()).items():
            text = json.dumps(value) if isinstance(value, dict) else str(value)
            if value is not False and not _holds_secret(name, text):
                words.append(f"--{name}" if value is True else f"--{name}={text}")
        return words
    return []


def _holds_secret(name: str, text: str) -> bool:
    """Whether the option is a secret, or has a field that is one."""
    field_names = re.findall(r'"([^"]+)":', text)
    return (
        is_unsafe_to_log(name, text)
        or any(is_unsafe_to_log(field, "") for field in field_names)
        or any(is_secret(match["name"], match["value"]) for match in NAME_AND_VALUE.finditer(text))
    )
