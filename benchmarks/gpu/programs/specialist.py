"""A specialist that hands in the Triton kernel twice: first with a fault, which the gates must refuse."""

import json
import sys
from pathlib import Path

if __name__ == "__main__":
    task = json.load(sys.stdin)["task"]
    kernel = Path(__file__).with_name("triton_norm.py").read_text()
    if task == 0:
        Path("norm.py").write_text(kernel.replace("axis=0) / width", "axis=0) / (2 * width)"))
        print("Fuse RMSNorm in Triton, with a wrong mean")
    elif task == 1:
        Path("norm.py").write_text(kernel)
        print("Fuse RMSNorm in Triton")
