"""A server's life, from its command line. The host is the Python environment that it runs in."""

import asyncio
import os
import random
import signal
import sys
import time
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from zlib import crc32

from tests.gpu_host.config import StartFailure
from tests.gpu_host.connection import Connection
from tests.gpu_host.machine import Machine, Use
from tests.gpu_host.server import Server

_COMPILE_STEPS = 10
_SENSOR_INTERVAL = 0.25


def main(name):
    engine = import_module(f"tests.gpu_host.{name}")
    words = sys.argv[2:] if sys.argv[1:2] == ["serve"] else sys.argv[1:]
    if words == ["--version"]:
        print(engine.VERSION)
        return
    options = engine.parse(words, as_module=sys.argv[1:2] != ["serve"])
    try:
        asyncio.run(_run(engine, options, Machine(sys.prefix), words))
    except StartFailure as failure:
        engine.log("Traceback (most recent call last):", "ERROR")
        engine.log(f"{failure.kind}: {failure}".removesuffix(": "), "ERROR")
        sys.exit(1)


async def _run(engine, options, machine, words):
    world = replace(machine.world, device=machine.world.device.mig_slice()) if machine.mig else machine.world
    config = engine.configure(options, os.environ, world.device)
    gpus = machine.visible(os.environ)[: config.devices]
    others = [machine.uses(gpu) for gpu in gpus]
    rng = random.Random(f"{world.seed} launch {len(machine.launches())}")
    occupied = [gpu.number for gpu, uses in zip(gpus, others, strict=True) if any(not use.is_server for use in uses)]
    numbers = [gpu.number for gpu in gpus]
    machine.record({"engine": engine.NAME, "words": words, "gpus": numbers, "occupied": occupied, "at": time.time()})
    if len(gpus) < config.devices:
        raise engine.too_few_devices(config, len(gpus))

    free_bytes = [world.device.memory - sum(use.bytes for use in uses) for uses in others]
    capacity = engine.cache_capacity(config, world.device, free_bytes)
    held_bytes = int(config.weight_bytes + config.working_bytes + capacity * config.token_bytes)
    report = _reporter(machine, gpus, held_bytes)
    report(0)
    _compile(engine, config, world)
    for line in engine.start_lines(config, capacity):
        engine.log(line)

    sharing = 1 + max(sum(use.busy for use in uses) for uses in others) / 100  # processes take turns on a GPU
    time_scale = sharing * rng.gauss(1, world.noise) / world.speedup
    server = Server(engine, options, world, config, capacity, time_scale, rng.randrange(1000))
    await _listen(server, options.port)
    await _report_until_stopped(server.replicas[0], report)


def _reporter(machine, gpus, held_bytes):
    descriptor = machine.hold(os.getpid())

    def report(busy):
        lines = [Use(os.getpid(), True, gpu, held_bytes, busy).line() for gpu in gpus]
        os.pwrite(descriptor, "".join(lines).encode(), 0)

    return report


def _compile(engine, config, world):
    """Slow the first time for each set of kernels, while the cache grows."""
    if not config.compiled:
        return
    kernels = (config.model, config.tp, config.weight_bits, config.cache_bits, config.backend)
    cache = Path(os.environ.get(engine.CACHE_VARIABLE) or Path(sys.prefix, "cache"))
    folder = cache / "torch_compile_cache" / f"{crc32(repr(kernels).encode()):08x}"
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(_COMPILE_STEPS):
        file = folder / f"kernel_{number}.cubin"
        if not file.exists():
            time.sleep(world.compile_seconds / _COMPILE_STEPS)
            file.write_bytes(bytes(4096))
            if engine.COMPILE_LINE:
                engine.log(engine.COMPILE_LINE.format(tokens=config.batch_tokens))


async def _listen(server, port):
    """On loopback, whatever `--host` says."""
    try:
        await server.loop.create_server(lambda: Connection(server), "127.0.0.1", port, backlog=2048)
    except OSError as error:
        raise StartFailure(f"[Errno {error.errno}] {os.strerror(error.errno)}", "OSError") from error
    print("INFO:     Application startup complete.", flush=True)


async def _report_until_stopped(replica, report):
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        replica.loop.add_signal_handler(number, stopped.set)
    while not stopped.is_set():
        before = replica.busy_seconds
        try:
            await asyncio.wait_for(stopped.wait(), _SENSOR_INTERVAL)
        except TimeoutError:
            report(min(100, round(100 * (replica.busy_seconds - before) / _SENSOR_INTERVAL)))
