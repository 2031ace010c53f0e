"""How many streamed chunks a second the load generator can time: `python -m benchmarks.generator`.

The server only writes chunks like vLLM's, each in a write of its own, at a fixed speed for each stream.
"""

import argparse
import asyncio
import json
import sys
import time
from itertools import count

from arbor_profiler.host import open_files, ports
from arbor_profiler.load import prompts, workers
from arbor_profiler.load.client import Client, RequestFailed, connect
from arbor_profiler.load.run import Load
from arbor_profiler.load.running_server import RunningServer
from arbor_profiler.process.launcher import Launcher
from arbor_schemas.analysis import metrics
from arbor_schemas.spec import Serve, Workload

_HEADERS = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
_END = b"0\r\n\r\n"


def _chunk(finish_reason: str | None, usage: dict[str, int] | None) -> bytes:
    choice = {"index": 0, "text": " word", "logprobs": None, "finish_reason": finish_reason, "stop_reason": None}
    event = {"id": "cmpl-" + "0" * 32, "object": "text_completion", "created": 0, "model": "model"}
    data = f"data: {json.dumps(event | {'choices': [choice], 'usage': usage}, separators=(',', ':'))}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(data), data)


async def serve(port: int, speed: float, tokens: int) -> None:
    streams: dict[asyncio.StreamWriter, int] = {}  # with the tokens sent so far
    token = _chunk(None, None)
    last = _chunk("length", {"prompt_tokens": 32, "completion_tokens": tokens}) + _END

    async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        request = await reader.readuntil(b"\r\n\r\n")
        writer.write(_HEADERS)
        streams[writer] = 0 if request.startswith(b"POST") else tokens - 1

    await asyncio.start_server(accept, ports.LOOPBACK, port, backlog=4096)
    start = time.monotonic()
    for step in count():
        await asyncio.sleep(start + step / speed - time.monotonic())
        for writer in list(streams):
            streams[writer] += 1
            if streams[writer] < tokens:
                writer.write(token)
            else:
                writer.write(last)
                writer.close()
                del streams[writer]


async def measure(options: argparse.Namespace, tokens: int) -> None:
    port = ports.free_port()
    command = (sys.executable, "-m", "benchmarks.generator", *sys.argv[1:], "--serve", str(port))
    workload = Workload(concurrency=options.streams, requests=options.streams, output_tokens=(tokens, tokens))
    [batch] = prompts.plan(workload, seed=0, sweep=False)
    processes = options.processes or workers.count_for(options.streams)
    launcher = Launcher.of(Serve(command=command))
    async with (
        launcher.start("the server", command) as process,
        connect(f"http://{ports.LOOPBACK}:{port}", None, 300) as client,
    ):
        await process.while_alive(_wait_until_ready(client))
        async with workers.borrow(processes):  # so that their start is not counted
            pass
        load = Load(RunningServer(process, client, None, None, 0), workload, *batch, str, processes=processes)
        before = _workers_cpu_seconds()
        await load.run()
        cpu_seconds = _workers_cpu_seconds() - before
    run = load.result()
    print(f"{options.streams} streams in {processes} processes, of which {load.errors} failed")
    print(f"{metrics.throughput(run):,.0f} chunks a second, of {options.streams * options.speed:,.0f} offered")
    print(f"{metrics.output_tokens(run) / cpu_seconds:,.0f} chunks for each second of a core")
    print(f"the busiest process was {load.generator_busy:.0%} busy")


async def _wait_until_ready(client: Client) -> None:
    while True:
        try:
            await client.get("/")
            return
        except RequestFailed:
            await asyncio.sleep(0.1)


def _workers_cpu_seconds() -> float:
    times = [process.cpu_times() for process in workers.processes()]
    return sum(each.user + each.system for each in times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=256)
    parser.add_argument("--speed", type=float, default=50, help="tokens a second in each stream")
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--processes", type=int, help="by default, as in a trial")
    parser.add_argument("--serve", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    open_files.raise_limit()
    tokens = round(options.speed * options.seconds)
    asyncio.run(serve(options.serve, options.speed, tokens) if options.serve else measure(options, tokens))


if __name__ == "__main__":
    main()
