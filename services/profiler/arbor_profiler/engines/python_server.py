"""What vLLM and SGLang share: a Python package, argparse, Hugging Face's models, and PyTorch's profiler."""

import json
import math
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from arbor_profiler.command import options, wrappers
from arbor_profiler.engines import argparse_help, hf_model
from arbor_profiler.engines.custom import Engine
from arbor_profiler.engines.program import Program
from arbor_profiler.errors import Fault
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.process.secrets import SECRET_NAME
from arbor_schemas.settings import Settings, number
from arbor_schemas.survey import Survey

# For the engine's own Python. It reads the package without importing it, which would take as long as the help.
_INSPECT = """\
import importlib.metadata as m, importlib.util as u, pathlib, re, sys
name, file = sys.argv[1:]
text = pathlib.Path(u.find_spec(name).origin).parent.joinpath(file).read_text("utf-8")
print("release", m.version(name), *sorted(set(re.findall(rf"\\b{name.upper()}_[A-Z0-9_]+", text))))"""
_ROOM = 0.85  # of a device's memory, that weights may fill
_NO_MODEL = (
    "The model's config.json was not found on this host, so it is taken to be dense and not quantized. "
    "For any other, download it first."
)


class PythonServer(Engine):
    takes_address = True
    modules: tuple[str, ...]  # that `python -m` serves with, besides `NAME serve`
    help_flag = "--help"
    variables_file: str  # in the package
    model_flag: str
    tensor_flags: tuple[str, ...]  # each with its aliases, which matter where the help could not be read
    pipeline_flags: tuple[str, ...]
    data_flags: tuple[str, ...]

    def program_end(self, command: Sequence[str]) -> int:
        for index, (word, following) in enumerate(pairwise(command)):
            if (Path(word).name, following) == (self.name, "serve") or (word == "-m" and following in self.modules):
                return index + 2
        return 0

    async def ask(self, program: Program) -> Survey:
        flags, defaults = argparse_help.parse(await program.ask(self.help_flag))
        version, *variables = await self._release(program) or [""]
        facts: Settings = {"variables": " ".join(variables)} if variables else {}
        return Survey(engine=self.name, version=version, flags=flags, settings=defaults, facts=facts)

    async def _release(self, program: Program) -> list[str]:
        """Its version, then its variables. Nothing if a wrapper hides its Python."""
        with suppress(Fault, OSError):
            if end := self.program_end(program.words):
                python = replace(program, words=_python(program.words[:end], program.launcher))
                answer = await python.ask("-c", _INSPECT, self.name, self.variables_file)
                return next(iter(re.findall(r"^release (.+)", answer, re.MULTILINE)), "").split()
        return []

    def examine(self, survey: Survey, command: Sequence[str], launcher: Launcher) -> Survey:
        words, resolve = command[self.options_start(command) :], launcher.secrets.resolve
        given = options.read(words, survey)
        if "--config" in given:
            given = options.read(_configured(launcher.cwd / resolve(str(given["--config"]))), survey) | given
        model = str(given.get(self.model_flag) or next(iter(options.positionals(words, survey)), ""))
        revision = str(given.get("--revision", "main"))
        found = hf_model.facts(hf_model.locate(resolve(model), revision, launcher.cwd, launcher.environment))
        facts = (found or {"note": _NO_MODEL}) | survey.facts
        survey = survey.model_copy(update={"model": Path(model).name[:200], "settings": survey.settings | given})
        return survey.model_copy(update={"facts": facts | self._splits(survey, facts)})

    def devices(self, survey: Survey, settings: Settings) -> int:
        return math.prod(self._sizes(settings)) if survey.facts.get("gpu_offload", True) else 1

    def _sizes(self, settings: Settings) -> list[int]:
        return [size(settings, flags) for flags in (self.tensor_flags, self.pipeline_flags, self.data_flags)]

    def _splits(self, survey: Survey, facts: Settings) -> Settings:
        """The other ways to split the model that its heads, its weights and the devices allow."""
        hardware, (tp, pp, dp) = survey.hardware, self._sizes(survey.settings)
        heads, weights = (number(facts.get(name)) or 0 for name in ("heads", "weight_bytes"))
        splits = {"tp": tp, "pp": pp, "dp": dp, "twice_pp": 2 * pp, "twice_dp": 2 * dp}
        if tp % 2 == 0 and weights / (tp // 2 * pp) <= _ROOM * (hardware.memory or math.inf):
            splits["half_tp"] = tp // 2
        if heads % (2 * tp) == 0 and 2 * self.devices(survey, survey.settings) <= hardware.devices:
            splits["twice_tp"] = 2 * tp
        return {
            "tp_flag": survey.canonical(self.tensor_flags[0]),
            **{name: str(count) for name, count in splits.items()},
        }


def size(settings: Settings, flags: Sequence[str]) -> int:
    return max(int(text) if (text := str(settings.get(flag))).isdecimal() else 1 for flag in flags) or 1


def _python(program: Sequence[str], launcher: Launcher) -> list[str]:
    """The command for the Python that runs `python -m MODULE` or `NAME serve`."""
    *prefix, word, _ = program
    if word == "-m" or (prefix and Path(prefix[-1]).name.startswith("python")):
        return prefix
    word, path = launcher.secrets.resolve(word), launcher.environment.get("PATH", os.defpath)
    if wrappers.container(program) or (prefix and os.sep not in word):  # such as `uv run`, which has its own PATH
        return [*prefix, "python3"]
    script = Path(shutil.which(launcher.cwd / word if os.sep in word else word, path=path) or word).resolve()
    shebang = re.match(r"#!(.*python.*)", script.read_text(errors="replace"))
    return [*prefix, *(shebang[1].split() if shebang else [str(script.with_name("python"))])]


def _configured(file: Path) -> list[str]:
    """The options in a `--config` file. The server itself will say what is wrong with one."""
    with suppress(OSError, ValueError, YAMLError, AttributeError, TypeError):
        given = YAML(typ="safe").load(file.read_text()).items()
        texts = {name: json.dumps(value) if isinstance(value, dict) else value for name, value in given}
        shown = {name: text for name, text in texts.items() if text is not False and not _holds_secret(name, text)}
        return [f"--{name}" if text is True else f"--{name}={text}" for name, text in shown.items()]
    return []


def _holds_secret(name: str, text: object) -> bool:
    """By its own name, or that of a field within it. Settings are published."""
    return any(map(SECRET_NAME.search, (name, *re.findall(r'"([^"]+)":', str(text)))))
