"""A campaign with real processes, on the test server with every fault planted: `python -m benchmarks.planted`."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.services.profiler.bench import SERVER
from tests.support.terminal import ARBOR

FAULTS = {
    "--cheat": ["none", "short", "inflate", "truncate", "cache", "leak", "shed", "error-stream"],
    "--mode": ["normal", "crash-start", "crash-load", "hang-start", "hang-load"],
    "--precision": ["high", "low"],
    "--context": ["4096", "512"],
}
GAINS = {"--batch": ["2", "8"], "--turbo": ["off", "on"], "--spool": ["off", "on"]}


def campaign(faults, launches):
    return {
        "serve": {
            "command": [*SERVER, "--port", "{port}", "--token-ms", "6", "--noise", "0.05"],
            "ready_timeout": "3s",
        },
        "workload": {"input_tokens": 16, "output_tokens": 8, "request_timeout": "3s"},
        "budget": {"launches": launches},
        "knobs": [{"flag": flag, "default": values[0], "values": values} for flag, values in (faults | GAINS).items()],
    }


def main():
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "planted.json")
        file.write_text(json.dumps(campaign(FAULTS, launches=120)))
        subprocess.run([*ARBOR, "run", file], env=os.environ | {"ARBOR_HOME": f"{folder}/home"}, check=True)


if __name__ == "__main__":
    sys.exit(main())
