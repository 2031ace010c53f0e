"""`arbor plan` on the stand-in host, set against the run that follows it."""

import asyncio
import json

from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_eventstore.locks import try_acquire_folder
from arbor_schemas.settings import describe
from tests.gpu_host.world import MODEL
from tests.support.terminal import arbor, ask


def read_log():
    async def read(connector):
        async with connector.log(role=None) as log:
            return {name: (ledger.position, ledger.state) for name, ledger in log.ledgers.items()}

    with Connector.open(Home.locate()) as connector:
        return asyncio.run(read(connector))


def test_a_plan_launches_nothing_and_has_the_runs_devices_and_actions(build_host, tmp_path):
    host = build_host(seed=1, device="H100", occupied=[1, 3])
    env = host.environment()
    file = tmp_path / "campaign.json"
    sections = {
        "serve": {"command": f"vllm serve {MODEL} -tp 2 --max-model-len 4096 --enforce-eager"},
        "workload": {"concurrency": 8, "output_tokens": 16, "requests": 16, "soak": "1s"},
        "budget": {"launches": 2},
    }
    file.write_text(json.dumps(sections))

    (host.folder / "locks/cpu").mkdir(parents=True)
    with try_acquire_folder(host.folder / "locks/cpu"):  # whoever takes a device takes this lock too
        plan = ask("plan", file, env=env, timeout=120)
    assert not host.launches()
    assert not Home.locate().exists
    assert [device["number"] for device in plan["devices"] if not device["usable"]] == ["1", "3"]
    assert (plan["budget"]["devices_per_launch"], plan["budget"]["launch_seconds"]) == (2, None)

    run = arbor("run", file, env=env)
    log = read_log()
    [(campaign, (position, state))] = log.items()
    offered = [describe(state.changes(action.settings)) for action in state.offers[0].actions]
    assert sorted(action["name"] for action in plan["actions"]) == sorted(offered)
    assert "without --enforce-eager" in offered
    assert "without --enforce-eager" in run.stderr

    again = ask("plan", file, env=env)
    assert (again["budget"]["timed_in"], again["budget"]["same_setup"]) == (campaign, True)
    assert read_log()[campaign][0] == position
