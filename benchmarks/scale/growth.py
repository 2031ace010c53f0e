"""What each command takes in a home of 10 finished campaigns, and in one of 1,000."""

import asyncio
import json
import os
import resource
import signal
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_eventstore.broker.streams import LOG
from arbor_eventstore.reader import Reader
from arbor_schemas.protocol.signing import SUBJECT
from tests.support import server
from tests.support.history import create_simulation_home, sign_as_campaign, store
from tests.support.sim import simulate
from tests.support.terminal import BackgroundCommand, arbor, eventually, processes

_REPEATS = 3


def growth(root, sizes=(10, 1000)):
    """The homes take turns, so that a busy host slows both alike."""
    homes = [filled(root / str(size), size) for size in sizes]
    yield "command", *(f"{unit} at {size}" for unit in ("s", "CPU s") for size in sizes), "ratio", "CPU ratio"
    yield _row("list, with no cache", homes, partial(_command, ["list"]), repeats=1)
    for words in ["list"], ["list", "--json"], ["status"], ["report", "-o", "-"], ["export", "-o", "-"]:
        yield _row(" ".join(words), homes, partial(_command, words))
    yield _row("status of the oldest", homes, partial(_command, ["status", _campaign_id(0)]))
    yield _row("plan", homes, partial(_command, ["plan", _campaign_file(root)]))
    yield _row("clean", homes, partial(_command, ["clean"]))
    yield _row("run, to its first trial", homes, _run_to_first_trial)


def filled(path, campaigns):
    """Copies of one simulated campaign, each under an ID of its own."""
    entries = simulate().entries
    with Connector.open(home := create_simulation_home(Home(path))) as connector:
        for number in range(campaigns):
            store(connector, sign_as_campaign(_campaign_id(number), entries))
    return home


def _campaign_id(number):
    return f"{number:08x}"


def _row(name, homes, measure, repeats=_REPEATS):
    rounds = [[_in_home(home, measure) for home in homes] for _ in range(repeats)]
    few, many = ([median(column) for column in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True))
    figures = few[0], many[0], few[1], many[1], many[0] / few[0], many[1] / few[1]
    return name, *(f"{figure:.2f}" for figure in figures)


def _in_home(home, measure):
    """Seconds, and seconds of CPU. Each command finds the broker stopped, and so pays for its start."""
    eventually(lambda: not processes(home.path))
    with patch.dict(os.environ, ARBOR_HOME=str(home.path), ARBOR_LOCKS=f"{home.path}-locks"):
        start = time.perf_counter()
        with Connector.open(home) as connector:  # held open, so that the broker's CPU time can still be read
            return measure(connector, start)


def _command(words, connector, start):
    before = _cpu_of_children()
    arbor(*words)
    return time.perf_counter() - start, _cpu_of_children() - before + _cpu_of_live_processes(connector.home)


def _campaign_file(folder):
    campaign = {
        "serve": {"command": [sys.executable, str(Path(server.__file__)), "--port", "{port}"]},
        "workload": {"input_tokens": 8, "output_tokens": 8, "concurrency": 8, "requests": 8},
        "knobs": [{"flag": "--batch", "default": 1, "values": [1, 8]}],
    }
    (file := folder / "campaign.yaml").write_text(json.dumps(campaign))
    return file


def _run_to_first_trial(connector, start):
    folder = connector.home.path.parent
    with BackgroundCommand(["run", _campaign_file(folder)], folder / "run.log") as run:
        asyncio.run(_next_trial(connector, run))
        figures = time.perf_counter() - start, _cpu_of_live_processes(connector.home)
        run.send_signal(signal.SIGINT)
        run.wait()
    return figures


async def _next_trial(connector, run):
    async with connector.connection() as connection:
        last = await connection.message(LOG, last_by_subj=f"{SUBJECT}.>")
        subjects = []
        reader = Reader(connection, f"{SUBJECT}.>", lambda _, entry: subjects.append(entry.subject), last["seq"])
        while not any(subject.endswith(".TrialOrdered") for subject in subjects):
            assert run.poll() is None, run.log()
            await asyncio.sleep(0.1)
            await reader.read_new()


def _cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _cpu_of_live_processes(home):
    return sum(sum(process.cpu_times()[:2]) for process, _ in processes(home.path))
