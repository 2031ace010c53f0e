"""One search on one profiler and on four, what lies between its trials, and what services use while they wait."""

import asyncio
import json
import subprocess
import sys
import time
from itertools import pairwise
from statistics import median

from arbor_schemas.protocol.fold import parse
from benchmarks.scale import server
from benchmarks.scale.services import Services
from tests.support.deployment import Deployment
from tests.support.terminal import ARBOR, ask

ROLES = ("orchestrator", "critic", "specialist")
_IDLE_SECONDS = 60


def campaign_file(deployment, **serve):
    campaign = {
        "serve": {"command": [sys.executable, "-m", server.__name__, "--port", "{port}"], **serve},
        "workload": {"input_tokens": 8, "output_tokens": 16, "concurrency": 4, "requests": 8},
        "budget": {"time": "20m", "launches": 60},
        "knobs": [{"flag": flag, "default": values[0], "values": values} for flag, values in server.KNOBS.items()],
    }
    (file := deployment.root / "campaign.yaml").write_text(json.dumps(campaign))
    return file


def search(root):
    yield "profilers", "seconds", "launches", "true gain", "measured gain", "ms between launches: of a pair", "screens"
    with Deployment(root) as deployment, Services(deployment) as services:
        operator = services.environment("operator")
        for role in ROLES:
            services.start(role)
        for count, added in (1, 1), (4, 3):
            for _ in range(added):
                services.start("profiler")
            result = ask("run", campaign_file(deployment), "--no-knowledge", env=operator)
            entries, state = asyncio.run(_read(deployment, result["campaign"]))
            truth, gain = server.speed(state.nodes[state.result.node].settings), result["gain"]
            gaps = [f"{_gap(entries, state, kinds):.0f}" for kinds in (("confirm", "final"), ("screen",))]
            measured = gain and f"{gain['ratio']:.2f} ({gain['low']:.2f} to {gain['high']:.2f})"
            yield (
                count,
                f"{state.elapsed:.0f}",
                state.launches,
                f"{truth:.2f}",
                measured,
                *(gaps if count == 1 else "--"),
            )


async def _read(deployment, campaign):
    entries = []
    async with deployment.log("reader", campaign=campaign, on_entry=entries.append) as log:
        return entries, log.states[campaign]


def _gap(entries, state, purposes):
    """The median of all the time from one report to the next that is not the launch itself."""
    reports = [(entry.time, parse(entry)[1]) for entry in entries if entry.subject.endswith(".TrialFinished")]
    return 1000 * median(
        now - before - report.measurement.seconds
        for (before, _), (now, report) in pairwise(reports)
        if state.trials[report.trial].order.purpose in purposes
    )


def idle(root):
    """With a campaign that waits for hardware: more work than with none."""
    yield "service", "share of a core"
    with Deployment(root) as deployment, Services(deployment) as services:
        processes = {role: services.start(role) for role in (*ROLES, "profiler")}
        command = [*ARBOR, "run", campaign_file(deployment, hardware="no such device")]
        run = subprocess.Popen(command, env=services.environment("operator"), stderr=subprocess.DEVNULL)
        services.callback(run.wait)
        services.callback(run.terminate)
        time.sleep(10)
        before = {role: _cpu(process) for role, process in processes.items()}
        time.sleep(_IDLE_SECONDS)
        yield from ((role, f"{(_cpu(p) - before[role]) / _IDLE_SECONDS:.2%}") for role, p in processes.items())


def _cpu(process):
    return sum(process.cpu_times()[:2])
