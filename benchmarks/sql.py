"""`arbor sql` over a long log, through the real command and a real broker: `python -m benchmarks.sql`.

The history is of simulated campaigns under the real search, with 16 requests a run; its last campaign is unfinished.
Nothing keeps the broker up, so each query also starts and stops it, except the one after new events.
"""

import argparse
import os
import time
from itertools import count, cycle
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_cli.view.text import print_table
from arbor_schemas.spec import Workload
from benchmarks.scale.long_log import grown
from benchmarks.search.families import make_server
from tests.support.history import create_simulation_home, sign_as_campaign, store
from tests.support.sim import simulate
from tests.support.terminal import ask

QUERY = """
    SELECT (SELECT count(*) FROM events WHERE NOT void) AS events, count(DISTINCT campaign) AS campaigns,
        count(*) AS requests, quantile_cont(ttft, 0.95) AS ttft_p95
    FROM requests JOIN campaigns USING (campaign)"""
_REPEATS, _NEWS = 5, 5
_HELD_BACK = _REPEATS * _NEWS


def many(events, models):
    messages = []
    for number, model in zip(count(), cycle(models)):
        messages += sign_as_campaign(f"{number:08x}", model.entries)
        if len(messages) > events + _HELD_BACK:
            break
    return messages[: events + _HELD_BACK]


def one(events):
    return list(sign_as_campaign("long", grown(events // 8 + 10).entries))[: events + _HELD_BACK]


def _model(seed):
    world = make_server("cliffs", seed).world(0.05)
    world.options |= {"workload": Workload(concurrency=8, requests=16)}
    return simulate(world, launches=80, seed=seed)


def measure(messages):
    with TemporaryDirectory() as folder:
        home, stored = create_simulation_home(Home(Path(folder))), len(messages) - _HELD_BACK
        with Connector.open(home) as broker:
            store(broker, messages[:stored])
        first, row = _timed(home, stored)
        again, after = [_timed(home, stored)[0] for _ in range(_REPEATS)], []
        with Connector.open(home) as broker:
            for start in range(stored, len(messages), _NEWS):
                store(broker, messages[start : start + _NEWS])
                after.append(_timed(home, start + _NEWS)[0])
        size = sum(file.stat().st_size for file in (home.path / "cache").rglob("*.duckdb")) >> 20
    seconds = map(_medians, ([first], again, after))
    return [stored, row["campaigns"], row["requests"], *seconds, size]


def _timed(home, events):
    """The seconds that passed, and the CPU seconds of the command and its workers."""
    start, cpu = time.perf_counter(), _childrens_cpu()
    [row] = ask("sql", QUERY, env=os.environ | {"ARBOR_HOME": str(home.path)})
    assert row["events"] == events, row
    return (time.perf_counter() - start, _childrens_cpu() - cpu), row


def _childrens_cpu():
    times = os.times()
    return times.children_user + times.children_system


def _medians(timings):
    elapsed, cpu = map(median, zip(*timings, strict=True))
    return f"{elapsed:.2f} (CPU {cpu:.2f})"


def main(many_sizes, one_sizes):
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed copy is compiled
    rows = []
    if many_sizes:
        models = [_model(seed) for seed in range(4)]
        rows += [measure(many(events, models)) for events in many_sizes]
    rows += [measure(one(events)) for events in one_sizes]
    print_table(["events", "campaigns", "requests", "first, s", "again, s", "after new events, s", "cache, MiB"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    sizes = {"nargs": "*", "type": int, "metavar": "EVENTS"}
    parser.add_argument("--many", **sizes, default=[25_000], help="histories of many campaigns")
    parser.add_argument("--one", **sizes, default=[100_000], help="histories of one campaign")
    arguments = parser.parse_args()
    main(arguments.many, arguments.one)
