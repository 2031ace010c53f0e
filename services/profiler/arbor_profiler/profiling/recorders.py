"""The profilers that can watch a running server. Each returns the files that it wrote in its folder."""

import asyncio
import os
import shutil
import signal
import sysconfig
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from arbor_profiler.engines.base import Engine
from arbor_profiler.errors import Fault
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.process.output import error_excerpt
from arbor_profiler.profiling.traffic import Traffic
from arbor_profiler.source import sandbox

Record = Callable[[Path], Awaitable[list[Path]]]

_WRITE_TIMEOUT = 120  # seconds for a profiler to write its trace
_ATTACH_SECONDS = 5  # for a profiler to start
_PY_SPY = "record --duration {seconds} --output {output} --format raw --function --subprocesses --nonblocking"
_PERF = "record --event cpu-clock --freq 499 --no-buildid --no-buildid-cache --output {output}"
_PERF_REPORT = "report --stdio --no-children --show-nr-samples --sort dso,sym --input"


def fill_placeholders(words: Sequence[str], folder: Path, **values: object) -> tuple[str, ...]:
    """`{output}` becomes a path in `folder`. It is created, as a folder, only if the command uses it as one."""
    output = folder / "trace"
    folder.mkdir(parents=True, exist_ok=True)
    if any("{output}/" in word for word in words):
        output.mkdir(exist_ok=True)
    for name, value in {**values, "output": output}.items():
        words = [word.replace(f"{{{name}}}", str(value)) for word in words]
    return tuple(words)


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


@dataclass
class Recorders:
    traffic: Traffic
    launcher: Launcher
    sandboxed: bool = False

    def samplers(self) -> dict[str, Record]:
        """Sampling profilers for a CPU. For a Python server py-spy is first, since perf sees only the interpreter."""
        with suppress(Fault, psutil.Error):
            if _is_python(self._busiest_process()):
                return {"py-spy": self.py_spy, "perf": self.perf}
        return {"perf": self.perf}

    async def engine_profiler(self, engine: Engine, folder: Path) -> list[Path]:
        await engine.start_profile(self.traffic.server.client, folder)
        async with self.traffic.running(self.traffic.seconds):
            await asyncio.sleep(self.traffic.seconds)
        return await engine.stop_profile(self.traffic.server.client, folder)

    async def py_spy(self, folder: Path) -> list[Path]:
        # In another PID namespace py-spy takes every sleeping thread for a running one.
        options = ["--gil"] if self.sandboxed else []
        server, busiest = self._server_process(), self._busiest_process()
        root = server if _is_python(server) and server in busiest.parents() else busiest
        return await self.attach([_find_program("py-spy"), *_PY_SPY.split(), "--pid", str(root.pid), *options], folder)

    async def perf(self, folder: Path) -> list[Path]:
        perf = [_find_program("perf"), "--buildid-dir", str(folder)]
        server = self._server_process()
        processes = {server, self._busiest_process(), *server.children(recursive=True)}
        pids = ",".join(str(process.pid) for process in processes)
        await self.attach([*perf, *_PERF.split(), "--pid", pids, "--", "sleep", "{seconds}"], folder)
        report = await self.launcher.output_of([*perf, *_PERF_REPORT.split(), str(folder / "trace")])
        (folder / "report").write_text(report)
        return [folder / "report"]

    async def attach(self, command: Sequence[str], folder: Path) -> list[Path]:
        """A command without `{seconds}` gets SIGINT once that time is over."""
        seconds = self.traffic.seconds
        stops_by_itself = any("{seconds}" in word for word in command)
        pid = self._server_process().pid if any("{pid}" in word for word in command) else None
        words = fill_placeholders(command, folder, pid=pid, seconds=seconds)
        load_seconds = seconds + _ATTACH_SECONDS if stops_by_itself else seconds
        launcher = self.launcher.with_new_output()
        async with launcher.start("the profiler", words) as profiler:
            async with self.traffic.running(load_seconds):
                exited = await profiler.exits_within(load_seconds)
            interrupted = not exited and not stops_by_itself
            if interrupted:
                _interrupt(profiler.tree())
            code = await asyncio.wait_for(profiler.wait(), _WRITE_TIMEOUT)
        if code != 0 and not interrupted:
            first_errors = error_excerpt(launcher.output.text())[:4]
            raise Fault("error", f"{profiler.exit_fault(code)}: {' '.join(first_errors)}")
        return files_in(folder)

    async def stop_wrapped_server(self) -> None:
        """A profiler that wraps the server writes its trace when the server exits, so only the server gets SIGINT."""
        with suppress(Fault, TimeoutError):  # then the guard ends both
            _interrupt([self._server_process()])
            async with asyncio.timeout(_WRITE_TIMEOUT):
                while self.traffic.server.process.tree():
                    await asyncio.sleep(0.05)

    def _busiest_process(self) -> psutil.Process:
        """The engine: it may run beneath a shell script, or beside the process that listens."""
        return max([self._server_process(), *self.traffic.server.process.tree()], key=_own_cpu_seconds)

    def _server_process(self) -> psutil.Process:
        server = self.traffic.server
        for process in server.process.tree():
            if sandbox.is_relay(process.cmdline()) and process.children():
                return process.children()[0]  # in the sandbox, the process that listens is the relay
        listener = server.process.listener_on(urlsplit(server.client.url).port)
        if listener is None:
            raise Fault("error", "the server's process cannot be seen: it has exited, or runs in a container")
        return listener


def _own_cpu_seconds(process: psutil.Process) -> float:
    """0 for the sandbox's relay, which is Arbor's."""
    with suppress(psutil.Error):
        if not sandbox.is_relay(process.cmdline()):
            times = process.cpu_times()
            return times.user + times.system
    return 0


def _is_python(process: psutil.Process) -> bool:
    return Path(process.exe()).name.lower().startswith("python")


def _find_program(program: str) -> str:
    """pip puts py-spy beside our own interpreter, which need not be on the PATH."""
    folders = [*os.get_exec_path(), sysconfig.get_path("scripts")]
    path = shutil.which(program, path=os.pathsep.join(folders))
    if path is None:
        raise Fault("host", "it is not installed")
    return path


def _interrupt(processes: Sequence[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(signal.SIGINT)
