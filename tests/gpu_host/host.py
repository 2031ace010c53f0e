"""Builds a host in a folder: a Python environment with both engines, a model cache, and a GPU driver's libraries."""

import json
import os
import random
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

from tests.gpu_host.arguments import FACTS
from tests.gpu_host.machine import MIG_SLICES, WHOLE, Gpu, Machine, Use
from tests.gpu_host.truth import ENGINES
from tests.gpu_host.world import MODELS

COMPILER = shutil.which("cc")
_HERE = Path(__file__).parent
_REPOSITORY = _HERE.parents[1]
_COLLEAGUE_PID = 4_200_000  # above any real one, as that of a process in another container may be
_REVISION = "0" * 40
# What colleagues hold, as a share of the memory, and how busy they keep it. A server fails beside the first, and only
# slows beside the second.
_COLLEAGUES = ((0.55, 0), (0.03, 60))


class Host(Machine):
    @classmethod
    def build(cls, folder, seed=0, *, gpus=6, occupied=None, mig=False, **world):
        """`world` is for `World.of`. Unless `occupied` lists GPUs, two are, of which one is 0 or 1."""
        folder = Path(folder).absolute()
        venv.create(folder, symlinks=True)
        (folder / "host.json").write_text(json.dumps({"world": {"seed": seed, **world}, "gpus": gpus, "mig": mig}))
        (folder / "ledger.jsonl").touch()
        (folder / "processes").mkdir()
        host = cls(folder)
        _install_engines(folder)
        for name, model in MODELS.items():
            _install_model(folder / "huggingface/hub" / f"models--{name.replace('/', '--')}", model)
        if host.world.device.vendor == "nvidia":
            _install_nvml(host)
        else:
            _install_rocm(host)
        if occupied is None:
            rng = random.Random(f"occupied {seed}")
            occupied = rng.sample([rng.randrange(2), rng.randrange(2, gpus)], 2)
        for index, number in enumerate(occupied):
            host.occupy(number, *_COLLEAGUES[index % len(_COLLEAGUES)])
        return host

    def occupy(self, number, memory_share=0.55, busy=0):
        """A colleague starts to use this GPU, or its first slice."""
        gpu = Gpu(number, 0 if self.mig else WHOLE)
        device = self.world.device.mig_slice() if self.mig else self.world.device
        use = Use(_COLLEAGUE_PID + number, False, gpu, int(memory_share * device.memory), busy)
        (self.folder / "processes" / str(use.pid)).write_text(use.line())

    def vacate(self, number):
        (self.folder / "processes" / str(_COLLEAGUE_PID + number)).write_text("")

    def environment(self):
        """Of a process on this host. The loader reads it only as a process starts."""
        env = {name: value for name, value in os.environ.items() if not name.endswith("_VISIBLE_DEVICES")}
        env |= {
            "PATH": f"{self.folder / 'bin'}:{env['PATH']}",
            "LD_LIBRARY_PATH": str(self.folder / "driver"),
            "HF_HOME": str(self.folder / "huggingface"),
            "HF_HUB_CACHE": str(self.folder / "huggingface/hub"),
            "HF_HUB_OFFLINE": "1",
            "ARBOR_LOCKS": str(self.folder / "locks"),
            "ARBOR_SYSROOT": str(self.folder),
        }
        env |= {engine.CACHE_VARIABLE: str(self.folder / "cache" / engine.NAME) for engine in ENGINES.values()}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        if self.world.device.vendor == "amd":
            env["PYTHONPATH"] = f"{self.folder / 'rocm'}:{_REPOSITORY}"
        return env


def _write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def _install_engines(folder):
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    _write(packages / "gpu_host.pth", f"{_REPOSITORY}\n{sysconfig.get_path('purelib')}\n")
    for name, engine in ENGINES.items():
        program = f"from tests.gpu_host.launch import main\n\nmain({name!r})\n"
        variables = (FACTS / f"{name}-variables.txt").read_text().split()
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {engine.VERSION}\n"
        _write(packages / name / "__init__.py", f"__version__ = {engine.VERSION!r}\n")
        _write(packages / name / engine.MODULE, program)
        _write(packages / name / engine.VARIABLES_FILE, "".join(f"{variable} = None\n" for variable in variables))
        _write(packages / f"{name}-{engine.VERSION}.dist-info/METADATA", metadata)
        _write(folder / "bin" / name, f"#!{folder / 'bin/python'}\n{program}")
        (folder / "bin" / name).chmod(0o755)


def _install_model(folder, model):
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "torch_dtype": "bfloat16",
        "hidden_size": model.hidden,
        "num_hidden_layers": model.layers,
        "num_attention_heads": model.heads,
        "num_key_value_heads": model.kv_heads,
        "head_dim": model.head_size,
        "max_position_embeddings": model.context,
        "vocab_size": model.vocabulary,
    }
    if model.bits == 8:
        config["quantization_config"] = {"quant_method": "fp8"}
    snapshot = folder / "snapshots" / _REVISION
    _write(folder / "refs/main", _REVISION)
    _write(snapshot / "config.json", json.dumps(config))
    with (snapshot / "model.safetensors").open("wb") as weights:
        weights.truncate(model.weight_bytes)  # sparse, so it takes no room


def _install_nvml(host):
    device = host.world.device
    constants = {
        "PROCESSES": json.dumps(str(host.folder / "processes")),
        "GPUS": host.gpus,
        "SLICES": MIG_SLICES if host.mig else 0,
        "NAME": json.dumps(device.name),
        "MEMORY": f"{device.memory}ULL",
        "MAJOR": device.capability[0],
        "MINOR": device.capability[1],
    }
    library = host.folder / "driver/libnvidia-ml.so.1"
    library.parent.mkdir()
    definitions = [f"-D{name}={value}" for name, value in constants.items()]
    subprocess.run([COMPILER, "-w", "-shared", "-fPIC", *definitions, _HERE / "nvml.c", "-o", library], check=True)


def _install_rocm(host):
    _write(host.folder / "rocm/amdsmi.py", (_HERE / "amdsmi.py").read_text())
    nodes = host.folder / "sys/class/kfd/kfd/topology/nodes"
    _write(nodes / "0/properties", "cpu_cores_count 96\nsimd_count 0\n")
    for number in range(host.gpus):
        node = nodes / str(1 + number)
        minor = 128 + 8 * number
        fields = {"simd_count": 1216, "gfx_target_version": 90402, "drm_render_minor": minor, "unique_id": minor}
        _write(node / "properties", "".join(f"{name} {value}\n" for name, value in fields.items()))
        _write(node / "gpu_id", f"{1000 + number}\n")
        _write(node / "mem_banks/0/properties", f"size_in_bytes {host.world.device.memory}\n")
        _write(host.folder / f"dev/dri/renderD{minor}", "")
