"""Runs trials without a broker."""

import asyncio
import sys
from pathlib import Path

import psutil

from arbor_eventstore.artifacts import Held
from arbor_profiler.survey import survey
from arbor_profiler.trial import Job, measure
from arbor_schemas.events import TrialOrdered
from arbor_schemas.spec import Serve, Spec, Workload

SERVER = (sys.executable, str(Path(__file__).parents[2] / "support/server.py"))


class Bench(Held):
    """Also the store of artifacts."""

    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder)

    def spec(self, *flags, workload=None, **serve):
        command = (*SERVER, "--port", "{port}", "--pid-dir", str(self.folder / "pids"), "--token-ms", "0.2", *flags)
        return Spec(serve=Serve(**{"command": command, **serve}), workload=Workload(**workload or {}))

    async def run(self, spec, settings=None, reference=None, locks=(), inputs=None, **order):
        order = TrialOrdered(**{"trial": 0, "node": 0, "purpose": "calibrate", "seed": 1, "seconds": 200, **order})
        inputs = {name: await self.put(rows.model_dump_json().encode()) for name, rows in (inputs or {}).items()}
        job = Job(spec, await survey(spec), order, settings or {}, reference, inputs)
        return await measure(job, self, self.folder / "prepared", locks)

    def pids(self):
        return [int(file.name) for file in self.folder.glob("pids/*")]

    def survivors(self):
        return [pid for pid in self.pids() if psutil.pid_exists(pid)]


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)
