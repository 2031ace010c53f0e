import asyncio
import tempfile

import pytest

from arbor_profiler.engines import ENGINES
from arbor_profiler.profiling import recorders
from tests.services.profiler.bench import until
from tests.services.profiler.profiling.test_traces import KINETO


@pytest.fixture
def scratch(bench, tmp_path, monkeypatch):
    """The folder for temporary files. No test may leave a file there, or a server running."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert (list(folder.iterdir()), bench.survivors()) == ([], [])


@pytest.fixture
def no_samplers(monkeypatch):
    monkeypatch.setattr(recorders.shutil, "which", lambda *_, **__: None)


@pytest.fixture
def engine(monkeypatch):
    """Gives the custom engine a profiler with two ranks. Call it with the settings that the profiler needs."""

    async def start(client, folder):
        await client.get("/v1/models")

    async def stop(client, folder):
        for rank in "01":
            (folder / rank).write_text(KINETO)
        return list(folder.iterdir())

    monkeypatch.setattr(ENGINES["custom"], "start_profile", start)
    monkeypatch.setattr(ENGINES["custom"], "stop_profile", stop)
    return lambda settings: monkeypatch.setattr(ENGINES["custom"], "profiler_settings", lambda *_: settings)


@pytest.fixture
def run_out_of_time(scratch, monkeypatch):
    """Runs a trial whose time ends as soon as its profiler has created a trace, however slow the host is."""
    timeouts = []
    real_timeout = asyncio.timeout

    def recording_timeout(delay):
        timeouts.append(real_timeout(delay))
        return timeouts[-1]

    async def run(trial):
        monkeypatch.setattr(asyncio, "timeout", recording_timeout)
        task = asyncio.create_task(trial)
        await until(lambda: list(scratch.rglob("trace")))
        trial_timeout = timeouts[1]  # the first is `until`'s
        trial_timeout.reschedule(asyncio.get_running_loop().time())
        return await task

    return run
