"""What the embedded broker and a deployment's both know of nats-server."""

import subprocess
from pathlib import Path

from arbor_eventstore.broker.keeper import STORE
from arbor_eventstore.broker.streams import release


def version(program: Path) -> tuple[int, ...]:
    said = subprocess.run([program, "--version"], capture_output=True, text=True, errors="replace", check=False)
    return release(said.stdout)


def storage(version: tuple[int, ...]) -> str:
    """The disk is the only limit: the default is a share of what was free at the start, however much is freed later."""
    sync = ", sync_interval: always" if version >= (2, 10) else ""  # 2.9 refuses to start with it
    return f'jetstream {{ store_dir: "{STORE}", max_file_store: {2**50}{sync} }}'
