"""A fleet takes up a campaign again that its services have dropped, and whose source copies they have deleted."""

import json
import sys
import time

import pytest

from arbor_eventstore.ledgers import LINGER
from tests.faults.hosts import running_fleet
from tests.support.audit import export_and_audit
from tests.support.deployment import Deployment
from tests.support.shared_host import BATCHED_TOKEN_MS, WORKLOAD
from tests.support.terminal import eventually
from tests.support.tree import create_source_tree, diff


@pytest.mark.timeout(600)
def test_a_finished_campaign_goes_on_and_keeps_a_patch(tmp_path, nats_server, bubblewrap):
    campaign = {
        "serve": create_source_tree(tmp_path, token_ms=BATCHED_TOKEN_MS),
        "workload": WORKLOAD,
        "budget": {"time": "30m", "launches": 2},
    }
    (file := tmp_path / "campaign.yaml").write_text(json.dumps(campaign))
    patch = diff(("SPEED = 1.0", "SPEED = 10.0"))
    (agent := tmp_path / "agent.py").write_text(f"print({patch!r}, end='')")

    with running_fleet(Deployment(tmp_path)) as fleet:
        operator = fleet.new_host("operator")
        own = fleet.new_host("specialist").start("serve", "specialist", "--command", f"{sys.executable} {agent}")
        eventually(lambda: "serving" in own.log())
        first = operator.ask("run", file)
        assert first["gain"] is None
        sources = fleet.latest("profiler").host.folder / "home/prepared/sources"
        eventually(lambda: not any(sources.iterdir()))
        time.sleep(LINGER + 1)

        second = operator.ask("resume", "--budget", "10m", "--launches", "14")
        assert second["campaign"] == first["campaign"] and second["gain"]["low"] > 1
        assert "+SPEED = 10.0" in second["best"]["patch"]
        assert len(export_and_audit(operator.env, first["campaign"], tmp_path).state.reopenings) == 1
