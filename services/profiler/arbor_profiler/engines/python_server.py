"""What vLLM and SGLang share: a Python package, argparse, Hugging Face's models, and PyTorch's profiler."""

import json
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from arbor_profiler.command import options, wrappers
from arbor_profiler.engines.base import Engine
from arbor_profiler.engines.support import argparse_help, guards, hf_footprint, hf_model, model_shapes, named_models
from arbor_profiler.engines.support.hf_model import HfModel
from arbor_profiler.engines.support.program import Program
from arbor_profiler.errors import Fault
from arbor_profiler.process.launcher import Launcher
from arbor_schemas.capacity import Capacity, Footprint, Guard
from arbor_schemas.secrets import holds_secret
from arbor_schemas.settings import CHECKPOINT, Settings, Value, as_number
from arbor_schemas.spec import Serve
from arbor_schemas.survey import HostNote, Survey

# Runs in the engine's own Python. It reads the package without importing it, which would take as long as the help.
_INSPECT_SCRIPT = """\
import importlib.metadata as m, importlib.util as u, pathlib, re, sys
name, file = sys.argv[1:]
text = pathlib.Path(u.find_spec(name).origin).parent.joinpath(file).read_text("utf-8")
print("release", m.version(name), *sorted(set(re.findall(rf"\\b{name.upper()}_[A-Z0-9_]+", text))))"""
_SMALLER_REPLICAS = {2: ("half_tp", "twice_dp"), 4: ("quarter_tp", "four_times_dp"), 8: ("eighth_tp", "eight_times_dp")}
_CONTEXT_PARALLEL_FLAGS = ("--decode-context-parallel-size", "--dcp-size", "--attn-cp-size")  # each divides tp
_RANK_FLAGS = ("--data-parallel-size-local", "--data-parallel-rank")
_NO_MODEL_NOTE = (
    "The model's config.json was not found on this host, so it is taken to be dense and not quantized. "
    "If that is wrong, download the model and start again."
)
_IGNORED_CONFIG = HostNote(
    subject="ignored_config",
    problem="The engine ignores --config=FILE, so the server runs without that file's options.",
    remedy="To have them, write --config FILE, with a space.",
)


class PythonServer(Engine):
    takes_address = True
    modules: tuple[str, ...]  # the modules for `python -m` that start the server, as `NAME serve` does
    help_flag = "--help"
    variables_file: str  # the file in the package that lists its environment variables
    model_flag: str
    draft_flag: str
    context_flag: str
    sequences_flag: str
    share_flag: str  # the share of a device's memory that the engine may use
    default_share: float  # the most that it takes where that is not set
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
        if "--config" in words:
            config_file = launcher.cwd / launcher.secrets.resolve(str(given["--config"]))
            given = options.read(_config_file_options(config_file, survey, command), survey) | given
        elif "--config" in given:
            survey = survey.model_copy(update={"notes": (*survey.notes, _IGNORED_CONFIG)})
        given = self._with_canonical_sizes(given)
        facts = dict(survey.facts)
        if self.model_flag not in given and (positionals := options.positionals(words, survey)):
            given[self.model_flag] = positionals[0]
            facts[options.POSITIONAL_FLAG] = self.model_flag
        survey = survey.model_copy(update={"settings": self._with_canonical_sizes(survey.settings) | given})
        model = self._model(survey, launcher)
        facts = (model.facts or {"note": _NO_MODEL_NOTE}) | facts
        facts |= self._parallelism_facts(survey, model.size("num_attention_heads"))
        name = Path(str(given.get(self.model_flag, ""))).name[:200]
        return survey.model_copy(update={"model": name, "model_shape": model_shapes.of_hf(model), "facts": facts})

    def add_capacity(self, survey: Survey, serve: Serve, launcher: Launcher) -> Survey:
        missing = named_models.missing(serve, survey, launcher.cwd)
        survey = named_models.with_note(survey, missing, f"since no such folder exists in {launcher.cwd}")
        checkpoints = [_read_model(name, launcher) for name in serve.checkpoints if name not in missing]
        drafts = [_read_model(name, launcher) for name in serve.draft_models if name not in missing]
        kinds = [(model.checkpoint_kind, model.name) for model in checkpoints]
        kinds += [(model.draft_kind, model.name) for model in drafts]

        defaults = {key: value for key, value in self.derived_defaults(survey).items() if survey.flag(key)}
        survey = survey.model_copy(update={"settings": defaults | survey.settings})
        facts = self.limit_facts(survey)
        facts["twice_max_seqs"] = str(2 * int(facts["max_seqs"]))
        survey = survey.model_copy(update={"facts": survey.facts | facts})
        model = self._model(survey, launcher)
        capacity = Capacity(
            device_flags=self.device_flags(survey, survey.settings),
            context_flag=self.context_flag,
            guards=(*self.guards(survey), *self._common_guards(survey, model)),
            footprint=self._footprint(survey, model, checkpoints, drafts),
        )
        return survey.model_copy(update={"capacity": capacity, "named_models": named_models.by_kind(kinds)})

    def derived_defaults(self, survey: Survey) -> Settings:
        """The defaults that depend on the device, which the help cannot give."""
        raise NotImplementedError

    def limit_facts(self, survey: Survey) -> Settings:
        """For the playbook: at least `max_seqs` and `graph_size`, as they are in force."""
        raise NotImplementedError

    def guards(self, survey: Survey) -> Iterator[Guard]:
        raise NotImplementedError

    def device_flags(self, survey: Survey, settings: Settings) -> tuple[str, ...]:
        """The flags whose product is the number of devices."""
        if not survey.facts.get("gpu_offload", True):
            return ()
        return tuple(flags[0] for flags in (self.tensor_flags, self.pipeline_flags, self.data_flags))

    def weight_flags(self, survey: Survey) -> tuple[str, ...]:
        """The flags whose product divides the weights."""
        return self.tensor_flags[0], self.pipeline_flags[0]

    def device_count(self, survey: Survey, settings: Settings) -> int:
        """Those on this host, where the server spans several."""
        given = self._with_canonical_sizes(settings)
        total = math.prod(parallel_size(given, flag) for flag in self.device_flags(survey, given))
        return max(1, total // parallel_size(given, "--nnodes"))

    async def prepare(
        self, step: str, value: Value, survey: Survey, command: Sequence[str], launcher: Launcher, folder: Path
    ) -> Settings:
        """Another checkpoint answers to the original's name. What the command says of the original's files goes."""
        if step != "checkpoint":
            return await super().prepare(step, value, survey, command, launcher, folder)
        original = survey.settings
        if self.model_flag not in original:
            raise Fault("error", "another checkpoint cannot be tried, since serve.command does not show its model")
        settings: Settings = {self.model_flag: value}
        if "--served-model-name" not in original:
            settings["--served-model-name"] = original[self.model_flag]
        if "--revision" in original:
            settings["--revision"] = "main"
        method = _read_model(str(value), launcher).quantization.get("quant_method")
        if "--quantization" in original and method:
            settings["--quantization"] = str(method)
        return settings

    def _with_canonical_sizes(self, settings: Settings) -> Settings:
        """The parallel sizes get one name even where the help could not be read, or leaves a prefix ambiguous."""
        groups = (self.tensor_flags, self.pipeline_flags, self.data_flags)
        names = {alias: flags[0] for flags in groups for alias in flags}
        return {names.get(key.replace("_", "-"), key): value for key, value in settings.items()}

    def _model(self, survey: Survey, launcher: Launcher) -> HfModel:
        name = launcher.secrets.resolve(str(survey.settings.get(self.model_flag, "")))
        return _read_model(name, launcher, str(survey.settings.get("--revision", "main")))

    def _context(self, survey: Survey, model: HfModel) -> int | None:
        """None where the engine fits it to the memory, or the model is unknown."""
        return guards.count(survey.settings.get(self.context_flag, str(model.size("max_position_embeddings"))))

    def _common_guards(self, survey: Survey, model: HfModel) -> Iterator[Guard]:
        settings = survey.settings
        yield guards.at_least(settings, self.context_flag, self._context(survey, model), "context")
        share = as_number(settings.get(self.share_flag)) or self.default_share
        yield guards.at_least(settings, self.share_flag, share, "share of memory")
        replicas_flag = self.data_flags[0]
        replicas = parallel_size(settings, replicas_flag)
        sequences = int(survey.facts["max_seqs"])
        yield from guards.sequences_over_replicas(replicas_flag, replicas, self.sequences_flag, sequences)
        requantized = guards.changed(settings, "--quantization")
        yield guards.conflict("would quantize a checkpoint again", guards.is_set(CHECKPOINT), requantized)

    def _footprint(
        self, survey: Survey, model: HfModel, checkpoints: list[HfModel], drafts: list[HfModel]
    ) -> Footprint | None:
        offloads = as_number(survey.settings.get("--cpu-offload-gb"))
        if survey.hardware.kind == "cpu" or not model.weight_bytes or offloads:
            return None
        cache = model.cache_bytes_per_token * (self._context(survey, model) or 0)
        return Footprint(
            weights=hf_footprint.loaded_bytes(model),
            cache=cache,
            cache_heads=model.cache_heads,
            tensor_flag=self.tensor_flags[0],
            pipeline_flag=self.pipeline_flags[0],
            weight_flags=self.weight_flags(survey),
            share_flag=self.share_flag,
            changes=tuple(hf_footprint.size_changes(model, cache, checkpoints, drafts, self.draft_flag)),
        )

    def _parallelism_facts(self, survey: Survey, heads: int) -> Settings:
        """The parallel sizes in force, and the neighbouring ones that the heads and the devices allow."""
        settings = survey.settings
        tp, pp, dp = (
            parallel_size(settings, flags[0]) for flags in (self.tensor_flags, self.pipeline_flags, self.data_flags)
        )
        sizes = {"tp": tp, "pp": pp, "dp": dp}
        if not spans_hosts(settings):
            sizes["twice_pp"] = 2 * pp
            context_slices = max(parallel_size(settings, flag) for flag in _CONTEXT_PARALLEL_FLAGS)
            for factor, (smaller_tp, larger_dp) in _SMALLER_REPLICAS.items():
                if tp % (factor * context_slices) == 0:
                    sizes |= {smaller_tp: tp // factor, larger_dp: factor * dp}
            if heads % (2 * tp) == 0 and dp % 2 == 0:
                sizes |= {"merged_tp": 2 * tp, "half_dp": dp // 2}
            if heads % (2 * tp) == 0 and 2 * self.device_count(survey, settings) <= survey.hardware.devices:
                sizes["twice_tp"] = 2 * tp
        return {"tp_flag": self.tensor_flags[0], **{name: str(size) for name, size in sizes.items()}}


def parallel_size(settings: Settings, flag: str) -> int:
    return guards.count(settings.get(flag)) or 1


def spans_hosts(settings: Settings) -> bool:
    """The other hosts' commands would have to change with this one."""
    return parallel_size(settings, "--nnodes") > 1 or any(flag in settings for flag in _RANK_FLAGS)


def _read_model(name: str, launcher: Launcher, revision: str = "main") -> HfModel:
    return hf_model.read(name, revision, launcher.cwd, launcher.environment)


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


def config_in_force(entries: Mapping[str, Any], survey: Survey, command: Sequence[str]) -> dict[str, Any]:
    """`vllm serve` ignores a config file's `key: false`. Only vLLM's module reads it, as `--no-key`."""
    reads_false = any(word.startswith("vllm.entrypoints.openai.") for word in command)
    in_force = {}
    for key, value in entries.items():
        if value is not False:
            in_force[key] = value
        elif reads_false and survey.flag(f"--no-{key}"):
            in_force[f"no-{key}"] = True
    return in_force


def _config_file_options(file: Path, survey: Survey, command: Sequence[str]) -> list[str]:
    """The options in a `--config` file, without secrets, since settings are published.

    A bad file gives none: the server itself will say what is wrong with it.
    """
    with suppress(OSError, ValueError, YAMLError, AttributeError, TypeError):
        yaml = YAML(typ="safe", pure=True)
        yaml.version = (1, 1)  # as the engines read it, where `off` is false
        words = []
        for name, value in config_in_force(yaml.load(file.read_text()), survey, command).items():
            text = json.dumps(value) if isinstance(value, dict) else str(value)
            if not holds_secret(name, text):
                words.append(f"--{name}" if value is True else f"--{name}={text}")
        return words
    return []
