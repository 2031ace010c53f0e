"""What the checks share: a folder, a deadline, a GPU, and ways to run Arbor and the programs that need torch."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from arbor_profiler.host import hardware
from arbor_profiler.host.hardware import Gpu

PROGRAMS = Path(__file__).with_name("programs")
ARBOR = (sys.executable, "-m", "arbor_cli")
_PROGRAM_SECONDS = 120
_STOP_SECONDS = 10
_LAYERS_ON_GPU = 32  # so many small kernels that a decode step outweighs the server's Python
_LAYERS_ON_CPU = 2
_LOG_LINES_SHOWN = 6

Words = Sequence[str | Path]


class StepFailed(Exception):
    pass


@dataclass
class Bench:
    folder: Path
    python: str  # an interpreter with torch, Triton and transformers
    deadline: float  # by `time.monotonic`
    sandbox: bool
    gpu: Gpu | None = None
    share_gpu: bool = False
    why_no_gpu: str = "there is no GPU"

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def environment(self) -> dict[str, str]:
        """Shows only the chosen GPU, and keeps Arbor away from the user's home and from any language model."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("ANTHROPIC_")}
        devices = hardware.visibility_variables([self.gpu]) if self.gpu else {"CUDA_VISIBLE_DEVICES": ""}
        return inherited | devices | {"ARBOR_HOME": str(self.folder / "home"), "HF_HUB_OFFLINE": "1"}

    @cached_property
    def model(self) -> Path:
        folder = self.folder / "model"
        self.program("make_model.py", folder, str(_LAYERS_ON_GPU if self.gpu else _LAYERS_ON_CPU))
        return folder

    def copy_engine(self, name: str) -> Path:
        ignore = shutil.ignore_patterns("__pycache__")
        return Path(shutil.copytree(PROGRAMS / "engine", self.folder / name, ignore=ignore))

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def log_end(self, name: str) -> str:
        return " | ".join(self.log(name).read_text(errors="replace").strip().splitlines()[-_LOG_LINES_SHOWN:])

    def program(self, name: str, *arguments: str | Path, env: dict[str, str] | None = None) -> Any:
        """The JSON on the last line that one of the programs prints."""
        output = self.run(name, [self.python, PROGRAMS / name, *arguments], _PROGRAM_SECONDS, env)
        return json.loads(output.splitlines()[-1])

    def arbor(self, command: str, *arguments: str | Path) -> Any:
        return json.loads(self.run(command, [*ARBOR, command, "--json", *arguments], _PROGRAM_SECONDS))

    def run(self, name: str, words: Words, seconds: float, env: dict[str, str] | None = None) -> str:
        """The command's output. Raises `StepFailed`, with the end of its log, unless it succeeds in time."""
        seconds = max(0, min(seconds, self.seconds_left))
        with self.start(name, words, env) as process:
            try:
                output, _ = process.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                raise StepFailed(f"{name} did not end in {seconds:.0f} s: {self.log_end(name)}") from None
        if process.returncode:
            raise StepFailed(f"{name} exited with {process.returncode}: {self.log_end(name) or output[-300:]}")
        return output

    @contextmanager
    def start(self, name: str, words: Words, env: dict[str, str] | None = None) -> Iterator[subprocess.Popen[str]]:
        """Its standard error goes to the log of that name. On leaving, it is ended."""
        with (
            self.log(name).open("a") as log,
            subprocess.Popen(
                words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=env or self.environment, text=True
            ) as process,
        ):
            try:
                yield process
            finally:
                process.terminate()
                try:
                    process.wait(_STOP_SECONDS)
                except subprocess.TimeoutExpired:
                    process.kill()
