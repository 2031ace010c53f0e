"""A small source tree around the simulated server, with a kernel to patch and a micro-benchmark of it."""

import difflib
import shutil
import sys
from pathlib import Path

KERNEL = """\
import time

SPEED = 1.0


def total(numbers):
    time.sleep(0.3 / SPEED)
    return sum(numbers)
"""
MICROBENCH = """\
import random, sys
sys.path.insert(0, sys.argv[1])
from kernel import total
draw = random.Random(sys.argv[2])
print("warming up")
print(total([draw.random() for _ in range(9)] if sys.argv[3] == "fresh" else [-1e30, 1e-30]))
"""
FASTER = ("SPEED = 1.0", "SPEED = 4.0")  # an edit of the kernel: the old text, and the new


def create_source_tree(folder, token_ms=24):
    """Creates the tree in FOLDER/engine, and returns a campaign's `serve` section for it."""
    source = folder / "engine"
    source.mkdir()
    shutil.copy(Path(__file__).with_name("server.py"), source)
    (source / ".gitignore").write_text("/build*\n")
    (source / "build").mkdir()
    (source / "build/made").touch()
    (source / "kernel.py").write_text(KERNEL)
    (source / "main.py").write_text("import kernel, server\nserver.main(kernel.SPEED)\n")
    (folder / "microbench.py").write_text(MICROBENCH)
    python = [sys.executable, "-B"]
    return {
        "command": [*python, "{source}/main.py", "--port", "{port}", "--token-ms", str(token_ms), "--batch", "8"],
        "cwd": str(folder),
        "source": str(source),
        "build": [[*python, "-c", "compile(open('kernel.py').read(), 'kernel.py', 'exec')"]],
        "microbench": [*python, "microbench.py", "{source}", "{seed}", "{inputs}"],
    }


def diff(*edits):
    """The patch that makes these edits to the kernel."""
    text = KERNEL
    for old, new in edits:
        text = text.replace(old, new)
    return "".join(difflib.unified_diff(KERNEL.splitlines(True), text.splitlines(True), "a/kernel.py", "b/kernel.py"))
