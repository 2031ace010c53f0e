"""The `arbor` command as a user runs it, and the processes that it leaves."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil

ARBOR = [sys.executable, "-m", "arbor_cli"]


def arbor(*words, code=0, **options):
    done = subprocess.run([*ARBOR, *map(str, words)], capture_output=True, text=True, check=False, **options)
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def ask(*words, **options):
    return json.loads(arbor(*words, "--json", **options).stdout)


def processes(home):
    """Those started for this home, which all inherit its name."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and process.environ().get("ARBOR_HOME") == str(home):
                found.append((process, process.cmdline()))
    return found


def running(home, *words):
    return [process for process, command in processes(home) if all(word in command for word in words)]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found
