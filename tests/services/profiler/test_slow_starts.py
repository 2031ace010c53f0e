"""Starts that compile, download or wait for a worker, and what a killed one leaves."""

import fcntl
import resource
import socket
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from arbor_profiler import server
from arbor_profiler.errors import Fault
from arbor_profiler.host import open_files, ports
from arbor_profiler.load.client import connect
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.process.progress import LogProgress, StartProgress
from tests.services.profiler.bench import until


@pytest.mark.parametrize(
    ("line", "is_progress"),
    [
        ("Loading safetensors checkpoint shards:  {n}% Completed | {n}/80 [00:0{n}<00:30]\n", True),
        ("model-00001.safetensors:  1%|#   | 1.{n}G/99.0G [00:0{n}<01:00, 9MB/s]\r", True),
        ("[{n}/40] nvcc -c /tmp/kernel{n}.cu\n", True),
        ("INFO 12-29 10:00:0{n} [core.py:40] Waiting for {n} engines to start\n", False),
        ("2026/12/29 10:00:0{n} connection refused, retry {n}/99\n", False),
        ('127.0.0.1:5000{n} - "GET /v1/models HTTP/1.1" 404 id=ab{n}f\n', False),
        ("INFO 10:00:0{n} Avg prompt throughput: 0.0 tokens/s, GPU KV cache usage: 0.0%\n", False),
    ],
)
def test_a_log_shows_progress_only_while_it_says_something_new(line, is_progress):
    log = LogProgress()
    for number in range(5):
        log.write(line.format(n=number).encode())
    assert log.news == (5 if is_progress else 1)


def after(bench, script, **serve):
    command = ("sh", "-c", f'{script}; exec "$@"', "sh", *bench.spec().serve.command)
    env = {"HOME": str(bench.folder), "HF_HOME": str(bench.folder), "TMPDIR": str(bench.folder)}
    return bench.spec(command=command, env=env, workload={"requests": 1}, **serve)


async def test_a_first_compile_outlasts_both_limits_and_is_not_taken_for_a_slow_launch(bench):
    compiling = "mkdir -p ~/.cache/vllm; for i in $(seq 80); do echo x >> ~/.cache/vllm/kernel; sleep 0.1; done"
    result = await bench.run(after(bench, compiling, ready_timeout=7), seconds=7.5, startup_allowance=60)
    assert result.failure is None and result.prepare_seconds > 1


async def test_an_error_that_is_logged_for_ever_is_a_hang(bench):
    spec = after(bench, "while :; do date '+%T.%N cannot connect'; sleep 0.05; done", ready_timeout=0.5)
    assert (await bench.run(spec, startup_allowance=60)).failure.kind == "timeout"


async def test_endless_progress_ends_with_the_allowance(bench):
    spec = after(bench, 'for i in $(seq 9999); do echo "$i/9999"; sleep 0.05; done')
    assert (await bench.run(spec, seconds=0.6, startup_allowance=0.4)).failure.kind == "budget"


@pytest.mark.parametrize("worker_joins", [True, False])
async def test_a_front_end_is_given_time_for_a_worker_but_not_for_a_wrong_route(bench, monkeypatch, worker_joins):
    bodies = []

    async def models(_):
        return web.json_response({"data": [{"id": "m"}] if len(bodies) >= 2 else []})

    async def complete(request):
        bodies.append(await request.json())
        if not worker_joins or bodies[-1]["model"] != "m":
            return web.Response(status=404)
        chunk = '{"choices": [{"text": "a", "finish_reason": "length"}], "usage": {"prompt_tokens": 9, '
        text = f'data: {chunk}"completion_tokens": 1}}}}\n\ndata: [DONE]\n\n'
        return web.Response(text=text, content_type="text/event-stream")

    async def lives():
        pass

    monkeypatch.setattr(server, "_ROUTE_SECONDS", 0)
    app = web.Application()
    app.add_routes([web.get("/v1/models", models), web.post("/v1/completions", complete)])
    process = SimpleNamespace(tree=list, raise_if_exiting=lives)
    async with TestServer(app) as front_end, connect("", None, 10) as client:
        check = server.ReadinessCheck(process, client, None, bench.spec(), front_end.port, "", relayed=True)
        if worker_joins:
            await check.wait_until_ready(1, StartProgress())
            assert client.common_fields["ignore_eos"] and client.common_fields["model"] == "m"
        else:
            with pytest.raises(Fault, match="HTTP 404"):
                await check.wait_until_ready(1, StartProgress())


HOLDER = """
import os, socket, time
os.open("lock_ours", os.O_CREAT | os.O_EXCL)
os.open("lock_shared", os.O_RDWR)
os.open("lock_replaced", os.O_CREAT | os.O_EXCL)
listener = socket.socket(socket.AF_UNIX)
listener.bind(os.path.abspath("s"))
open("started", "w")
time.sleep(60)
"""


async def test_a_killed_launch_leaves_no_lock_of_its_own_and_takes_nobody_elses(bench, tmp_path_factory):
    folder = tmp_path_factory.mktemp("l")
    with (folder / "lock_shared").open("w") as shared:
        fcntl.flock(shared, fcntl.LOCK_EX)
        async with Launcher.of(bench.spec(cwd=str(folder)).serve).start("it", [sys.executable, "-c", HOLDER]):
            await until((folder / "started").exists)
            (folder / "lock").touch()
            (folder / "lock_replaced").unlink()
            (folder / "lock_replaced").touch()
    assert {file.name for file in folder.iterdir()} == {"lock", "lock_shared", "lock_replaced", "started"}


def test_launches_side_by_side_share_no_port_that_an_engine_derives():
    with ExitStack() as stack:
        given = [stack.enter_context(ports.reserve()) for _ in range(40)]
        derived = [port + offset for port in given for offset in (*range(8), 13, *range(233, 241), 10_000)]
        assert len(set(derived)) == len(derived) and max(derived) <= 65_535
        socket.create_server((ports.LOOPBACK, given[0])).close()


def test_the_soft_limit_on_open_files_is_raised():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
        open_files.raise_limit()
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] == min(limits[1], 65_536)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
