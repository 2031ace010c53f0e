"""Nothing is left running, and nothing that we did not start is loaded."""

import asyncio
import os
import signal
import socket
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

from arbor_profiler.host import locks, ports
from tests.services.profiler.bench import SERVER, until

PROFILER = """
import asyncio, sys
from arbor_profiler.host import locks
from tests.services.profiler.bench import Bench

async def main(bench):
    stop = (sys.executable, "-c", "import sys; open(sys.argv[1], 'w')", str(bench.folder / "stopped"))
    async with locks.hold(["cpu"]) as held:
        await bench.run(bench.spec("--child", "--mode", "hang-load", stop=stop), locks=held, seconds=20)

asyncio.run(main(Bench(sys.argv[1])))
"""


async def test_cancelling_twice_still_waits_for_every_process(bench):
    trial = asyncio.create_task(bench.run(bench.spec("--child", "--mode", "hang-load"), seconds=20))
    await until(lambda: len(bench.pids()) == 2)
    for _ in range(2):
        trial.cancel()
        await asyncio.sleep(0.01)
    with pytest.raises(asyncio.CancelledError):
        await trial
    assert not bench.survivors()


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
async def test_the_device_stays_locked_until_a_killed_profilers_server_is_gone(bench, ending):
    profiler = await asyncio.create_subprocess_exec(
        sys.executable, "-c", PROFILER, bench.folder, cwd=Path(__file__).parents[4], start_new_session=True
    )
    try:
        await until(lambda: len(bench.pids()) == 2)
    finally:
        os.killpg(profiler.pid, ending)
        await profiler.wait()
    async with locks.hold(["cpu"]):
        assert not bench.survivors()
        assert (bench.folder / "stopped").exists()


async def test_a_wrapper_may_leave_the_server_in_the_background(bench):
    wrapper = (sys.executable, "-c", "import subprocess, sys; subprocess.Popen(sys.argv[1:], start_new_session=True)")
    result = await bench.run(bench.spec(command=(*wrapper, *bench.spec().serve.command)))
    assert result.failure is None
    assert bench.pids() and not bench.survivors()


async def test_another_listener_on_the_port_gets_no_request(bench, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as other:
        monkeypatch.setattr(ports, "reserve", lambda: nullcontext(other.getsockname()[1]))
        spec = bench.spec(command=(*SERVER, "--port", "{port}", "--mode", "hang-start"), ready_timeout=0.7)
        result = await bench.run(spec)
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    assert "did not listen" in result.failure.message
