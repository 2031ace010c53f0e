"""Runs the `arbor` command as a user does, and finds the processes that it starts."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil

ARBOR = [sys.executable, "-m", "arbor_cli"]
POLL_INTERVAL = 0.05  # seconds


def arbor(*words, code=0, **options):
    """Runs a command to its end, and requires the exit status `code` and no traceback."""
    done = subprocess.run([*ARBOR, *map(str, words)], capture_output=True, text=True, check=False, **options)
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def ask(*words, **options):
    """Runs a command with `--json`, and returns its parsed output."""
    return json.loads(arbor(*words, "--json", **options).stdout)


class BackgroundCommand(subprocess.Popen):
    """An `arbor` command in another terminal. As a context manager, it kills the command on leaving."""

    def __init__(self, words, log_file, prefix=(), env=None):
        self._log_file = log_file
        with log_file.open("w") as stderr:
            command = [*prefix, *ARBOR, *map(str, words)]
            super().__init__(command, env=env, stdout=subprocess.PIPE, stderr=stderr, text=True)

    def __exit__(self, *exception):
        self.kill()
        super().__exit__(*exception)

    def log(self):
        """Its standard error so far."""
        return self._log_file.read_text()

    def result(self):
        """Waits for a command that was given `--json` to succeed, and returns its parsed output."""
        output, _ = self.communicate(timeout=240)
        assert self.returncode == 0, self.log()
        return json.loads(output)


def processes(home):
    """The (process, command line) pairs that belong to this home, known by the ARBOR_HOME that they inherit."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and process.environ().get("ARBOR_HOME") == str(home):
                found.append((process, process.cmdline()))
    return found


def find_processes(home, *words):
    """This home's processes whose command lines have all these words."""
    return [process for process, command in processes(home) if all(word in command for word in words)]


def eventually(condition, seconds=60):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value:
            return value
        assert time.monotonic() < deadline, f"the condition was still false after {seconds} s"
        time.sleep(POLL_INTERVAL)
