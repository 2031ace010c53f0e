"""The last step of a fault test: whatever happened, the log still proves its result."""

import os

from arbor_eventstore.export.reading import read
from tests.support.terminal import ask


def audited(home_env, campaign, folder):
    """Export with this environment, require a finished audit, and return the file's ledger."""
    file, env = folder / f"{campaign}.jsonl", os.environ | {name: str(value) for name, value in home_env.items()}
    root = ask("export", campaign, "-o", file, "--artifacts", env=env)["root"]
    verdict = ask("audit", file, "--root", root, env=env)
    assert verdict["verdict"] == "verified" and not verdict["absent_artifacts"], verdict
    return read(file).ledger()
