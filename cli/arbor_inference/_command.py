"""One `arbor` command in a process of its own, so that its event loop, signal handlers and logging stay there."""

import json
import os
import signal
import subprocess
import tempfile
import time
import weakref
from collections.abc import Iterator, Sequence
from typing import IO, Any

from arbor_eventstore.processes import PYTHON
from arbor_inference._errors import BadInput, Error, Failed, Interrupted, NotShown

_ERRORS: dict[int, type[Error]] = {2: BadInput, 4: NotShown, 130: Interrupted, -signal.SIGTERM: Interrupted}
_ERROR_PREFIX = "arbor: "
_TAIL_LINES = 20  # of a command that ended without a message of its own
_POLL_INTERVAL = 0.2  # seconds
# Notebooks and CI set FORCE_COLOR, which would turn the progress lines into a live view.
_PLAIN_OUTPUT = {"TTY_COMPATIBLE": "0", "TTY_INTERACTIVE": "0", "PYTHONIOENCODING": "utf-8"}


class Command:
    def __init__(self, words: Sequence[str]) -> None:
        # Files, since a pipe that nobody reads would stall the campaign.
        self._stdout = self._temporary_file()
        self._stderr = self._temporary_file()
        self._process = subprocess.Popen(
            [*PYTHON, "arbor_inference._child", *words],
            env=os.environ | _PLAIN_OUTPUT,
            stdin=subprocess.PIPE,
            stdout=self._stdout,
            stderr=self._stderr,
            start_new_session=True,  # a notebook sends an interrupt of any cell to its whole process group
        )

    def lines(self) -> Iterator[str]:
        """Its standard error from the start, until it has ended."""
        offset = 0
        running = True
        while running:
            running = self._process.poll() is None
            *complete, _ = _read(self._stderr, offset).split(b"\n")
            for line in complete:
                offset += len(line) + 1
                yield line.decode(errors="replace")
            if running:
                time.sleep(_POLL_INTERVAL)

    def value(self, timeout: float | None = None) -> Any:
        """Waits for the JSON that it prints. Raises the error that its exit code stands for."""
        try:
            code = self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"the campaign is still running after {timeout} s") from None
        self.interrupt()
        printed = _read(self._stdout)
        value = json.loads(printed) if printed.endswith(b"\n") else None
        if code:
            raise _ERRORS.get(code, Failed)(self._message(code), value)
        return value

    def interrupt(self) -> None:
        """Returns once it has stopped whatever it started."""
        self._process.terminate()
        self._process.wait()
        assert self._process.stdin
        self._process.stdin.close()

    def _message(self, code: int) -> str:
        lines = list(self.lines())
        for index, line in enumerate(lines):
            if line.startswith(_ERROR_PREFIX):
                return "\n".join(lines[index:]).removeprefix(_ERROR_PREFIX)
        return "\n".join([f"arbor ended with exit code {code}", *lines[-_TAIL_LINES:]])

    def _temporary_file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 (read for as long as this object lives)
        weakref.finalize(self, file.close)
        return file


def ask(words: Sequence[str]) -> Any:
    """Runs a command to its end, and returns its JSON."""
    command = Command(words)
    try:
        return command.value()
    finally:
        command.interrupt()


def _read(file: IO[bytes], offset: int = 0) -> bytes:
    """Without moving the file's position, which the command and other threads share."""
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size - offset, offset)
