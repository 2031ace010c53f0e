"""Does an installed release accept every entry of its playbook?

    python -m benchmarks.playbooks vllm /path/to/its/python

The engine is surveyed as in a campaign. Its playbook is then offered to imagined hosts, models and commands, and each
action is rendered and given to the release's own code (playbooks_engine.py). No GPU is needed, and none is checked.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from arbor_profiler.command import render
from arbor_profiler.engines import ENGINES
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.process.output import Output
from arbor_profiler.process.secrets import Secrets
from arbor_profiler.survey import survey
from arbor_schemas.settings import Settings
from arbor_schemas.spec import Serve, Spec, Workload
from arbor_schemas.survey import Hardware, Survey
from arbor_specialists import playbook

GPUS = {"sm80": "cuda", "sm90": "cuda", "sm100": "cuda", "gfx942": "rocm"}
HOSTS = [Hardware(cores=16), *(Hardware(kind=kind, devices=8, features=(name,)) for name, kind in GPUS.items())]
WORKLOADS = [Workload(concurrency=streams, input_tokens=(1024, 1024), dataset="any") for streams in (16, 64)]
DENSE = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "dtype": "bfloat16", "num_attention_heads": 32}
SPARSE = {  # the rest are transformers' defaults
    **DENSE, "model_type": "deepseek_v3", "architectures": ["DeepseekV3ForCausalLM"], "num_key_value_heads": 32,
    "n_routed_experts": 256, "kv_lora_rank": 512, "num_nextn_predict_layers": 1,
    "quantization_config": {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]},
}  # fmt: skip
# What users have already set: some entries only undo or extend that.
COMMANDS = {
    "vllm": [
        "-tp 2",
        "--enforce-eager --dtype float16 --no-enable-chunked-prefill --no-async-scheduling --no-enable-prefix-caching",
        "-tp 2 -dp 2 -ep --disable-custom-all-reduce --gpu-memory-utilization 0.8 --optimization-level 1",
        '-cc {"cudagraph_mode":"PIECEWISE"} -sc {"method":"ngram","num_speculative_tokens":3}',
    ],
    "sglang": [
        "--tp 2",
        "--disable-overlap-schedule --disable-radix-cache --disable-decode-cuda-graph --attention-backend triton",
        "--tp 4 --moe-a2a-backend deepep --disable-custom-all-reduce",
    ],
}
AITER: Settings = {"env:VLLM_ROCM_USE_AITER": "1", "env:SGLANG_USE_AITER": "1"}  # as if kept, which opens more
WRONG = {  # the check must be able to fail
    "vllm": ["--no-such-flag", "--kv-cache-dtype fp7", '-cc {"no_such_field":1}', "-q fp7", "-tp 3", "--moe-backend x"],
    "sglang": ["--no-such-flag", "--kv-cache-dtype fp7", "--disable-cuda-graph"],
}

Case = tuple[str, ...]  # the server's arguments, then `--`, then its variables


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("engine", choices=COMMANDS)
    parser.add_argument("python", help="one that has the engine installed")
    engine, python = vars(parser.parse_args()).values()
    os.environ |= {"VLLM_TARGET_DEVICE": "cpu", "HF_HUB_OFFLINE": "1"}
    program = (
        [str(Path(python).with_name("vllm")), "serve"] if engine == "vllm" else [python, "-m", "sglang.launch_server"]
    )
    found = asyncio.run(survey(Spec(serve=Serve(command=tuple(program)))))
    with TemporaryDirectory() as folder:
        models = [_model(Path(folder, name), config) for name, config in {"dense": DENSE, "sparse": SPARSE}.items()]
        offers = list(_offers(found, program, models))
        wrong = [(*_naming(engine, models[0]), *line.split(), "--") for line in WRONG[engine]]
        refusals = _refusals(engine, python, sorted({case for _, case in offers} | set(wrong)), Path(folder))
    return _report(found, offers, wrong, refusals)


def _model(folder: Path, config: object) -> Path:
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def _naming(engine: str, model: Path) -> list[str]:
    return [str(model)] if engine == "vllm" else ["--model-path", str(model)]


def _offers(found: Survey, program: list[str], models: list[Path]) -> Iterator[tuple[tuple[int, int], Case]]:
    """Each value of each entry, by their numbers, with every command that it leads to."""
    name, secrets = found.engine, Secrets({})
    launcher = Launcher(Path(), secrets, Output(secrets))
    for host, model, line in product(HOSTS, models, COMMANDS[name]):
        if "-ep" in line.split() and model.name == "dense":
            continue  # the user's own command would be refused
        serve = Serve(command=(*program, *_naming(name, model), *line.split()))
        blank = {"hardware": host, "facts": {"variables": found.facts["variables"]}}
        seen = ENGINES[name].examine(found.model_copy(update=blank), serve.command, launcher)
        for workload, (place, entry) in product(WORKLOADS, _values(name).items()):
            for action in playbook.actions((entry,), seen, workload, AITER):
                command = render.configure(serve, seen, action.settings)
                yield place, (*command.words[len(program) :], "--", *map("=".join, command.env.items()))


def _values(engine: str) -> dict[tuple[int, int], playbook.Entry]:
    entries = enumerate(playbook.load(engine))
    return {(i, j): e.model_copy(update={"values": (value,)}) for i, e in entries for j, value in enumerate(e.values)}


def _refusals(engine: str, python: str, cases: list[Case], folder: Path) -> dict[Case, str]:
    (file := folder / "cases.json").write_text(json.dumps(cases))
    script = Path(__file__).with_name("playbooks_engine.py")
    done = subprocess.run([python, "-P", str(script), engine, str(file)], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr[-3000:])
    return {case: error for case, error in zip(cases, json.loads(file.read_text()), strict=True) if error}


def _report(
    found: Survey, offers: list[tuple[tuple[int, int], Case]], wrong: list[Case], refusals: dict[Case, str]
) -> int:
    values, cases, offered = _values(found.engine), {case for _, case in offers}, {place for place, _ in offers}
    problems = [f"never offered: {e.key} {e.values[0].value}" for place, e in values.items() if place not in offered]
    problems += [f"refused: {' '.join(case)}\n    {refusals[case]}" for case in sorted(cases & refusals.keys())]
    problems += [f"wrong, yet accepted: {' '.join(case)}" for case in wrong if case not in refusals]
    print(*problems, sep="\n")
    print(f"{found.engine} {found.version}: {len(values)} values in {len(cases)} commands; {len(problems)} problems")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
