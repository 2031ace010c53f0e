"""The profilers that can watch a running server. Each returns the files that it wrote in its folder."""

import asyncio
import os
import shutil
import signal
import sysconfig
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from arbor_profiler.engines.custom import Engine
from arbor_profiler.errors import Fault
from arbor_profiler.process.launcher import Launcher, Process
from arbor_profiler.process.output import Output, decisive
from arbor_profiler.profiling.traffic import Traffic
from arbor_profiler.source import sandbox

Record = Callable[[Path], Awaitable[list[Path]]]

PATIENCE = 120  # seconds for a profiler to write its trace
_ATTACHING = 5  # seconds for it to start
_PY_SPY = (
    "record --pid {pid} --duration {seconds} --output {output} --format raw --function --subprocesses --nonblocking"
)
_PERF = "record --event cpu-clock --freq 499 --no-buildid --no-buildid-cache --output {output}"
_PERF_REPORT = "report --stdio --no-children --show-nr-samples --sort dso,sym --input"


def filled(words: Sequence[str], folder: Path, **values: object) -> tuple[str, ...]:
    """`{output}` is made a folder only where the command uses it as one."""
    output = folder / "trace"
    (output if any("{output}/" in word for word in words) else folder).mkdir(parents=True, exist_ok=True)
    for name, value in {**values, "output": output}.items():
        words = [word.replace(f"{{{name}}}", str(value)) for word in words]
    return tuple(words)


def written(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


@dataclass
class Recorders:
    traffic: Traffic
    launcher: Launcher

    def samplers(self) -> dict[str, Record]:
        """perf sees little of a Python server but its interpreter."""
        with suppress(Fault, psutil.Error):
            if Path(self._server().exe()).name.lower().startswith("python"):
                return {"py-spy": self.py_spy, "perf": self.perf}
        return {"perf": self.perf}

    async def engine(self, engine: Engine, folder: Path) -> list[Path]:
        await engine.start_profile(self.traffic.server.client, folder)
        async with self.traffic.flowing(self.traffic.seconds):
            await asyncio.sleep(self.traffic.seconds)
        return await engine.stop_profile(self.traffic.server.client, folder)

    async def py_spy(self, folder: Path) -> list[Path]:
        return await self.attach([_installed("py-spy"), *_PY_SPY.split()], folder)

    async def perf(self, folder: Path) -> list[Path]:
        perf, server = [_installed("perf"), "--buildid-dir", str(folder)], self._server()
        pids = ",".join(str(process.pid) for process in (server, *server.children(recursive=True)))
        await self.attach([*perf, *_PERF.split(), "--pid", pids, "--", "sleep", "{seconds}"], folder)
        report = await self.launcher.ask([*perf, *_PERF_REPORT.split(), str(folder / "trace")])
        (folder / "report").write_text(report)
        return [folder / "report"]

    async def attach(self, command: Sequence[str], folder: Path) -> list[Path]:
        """A command that is not told the `{seconds}` is interrupted after them, as by Ctrl-C."""
        seconds, told = self.traffic.seconds, any("{seconds}" in word for word in command)
        pid = self._server().pid if any("{pid}" in word for word in command) else None
        launcher = replace(self.launcher, output=Output(self.launcher.secrets))
        async with launcher.start("it", filled(command, folder, pid=pid, seconds=seconds)) as profiler:
            interrupted = await self._load(profiler, seconds + told * _ATTACHING) and not told
            if interrupted:
                _interrupt(profiler.family())
            code = await asyncio.wait_for(profiler.wait(), PATIENCE)
        if code != 0 and not interrupted:
            raise Fault("error", f"{profiler.fault(code)}: {' '.join(decisive(launcher.output.text())[:4])}")
        return written(folder)

    async def _load(self, profiler: Process, seconds: float) -> bool:
        """Until the profiler exits. True if it has not done so after `seconds`."""
        async with self.traffic.flowing(seconds):
            with suppress(TimeoutError):
                await asyncio.wait_for(profiler.wait(), seconds)
                return False
        return True

    async def unwrap(self) -> None:
        """A profiler that wraps the server writes its trace once the server alone has exited."""
        with suppress(Fault, TimeoutError):  # then the guard ends both
            _interrupt([self._server()])
            async with asyncio.timeout(PATIENCE):
                while self.traffic.server.process.family():
                    await asyncio.sleep(0.05)

    def _server(self) -> psutil.Process:
        server = self.traffic.server
        if relays := [p for p in server.process.family() if p.cmdline()[3:4] == [str(sandbox.RELAY)] and p.children()]:
            return relays[0].children()[0]  # in the sandbox, it is the relay that listens
        if found := server.process.listener(urlsplit(server.client.url).port):
            return found
        raise Fault("error", "the server's process cannot be seen: it has exited, or runs in a container")


def _installed(program: str) -> str:
    """pip puts py-spy beside our own interpreter, which need not be on the PATH."""
    if path := shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])):
        return path
    raise Fault("host", "it is not installed")


def _interrupt(processes: Sequence[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(signal.SIGINT)
