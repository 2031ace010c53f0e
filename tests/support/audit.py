"""Checks that a campaign's log proves its result."""

import os

from arbor_eventstore.export.reading import read
from tests.support.terminal import ask


def export_and_audit(home_env, campaign, folder):
    """Exports the campaign to FOLDER/CAMPAIGN.jsonl, requires `arbor audit` to verify it, and returns its ledger."""
    file = folder / f"{campaign}.jsonl"
    env = os.environ | {name: str(value) for name, value in home_env.items()}
    root = ask("export", campaign, "-o", file, "--artifacts", env=env)["root"]
    audit = ask("audit", file, "--root", root, env=env)
    assert audit["verdict"] == "verified", audit
    assert not audit["absent_artifacts"]
    return read(file).ledger()
