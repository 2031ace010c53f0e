"""The demo: a small real model on llama.cpp, which needs no GPU and no key."""

import json
from pathlib import Path
from tempfile import NamedTemporaryFile

from arbor_cli.local import programs
from arbor_cli.local.demo import model

CAMPAIGN = """\
name: demo
serve:
  command: {command}
workload:  # short, so that two cores have time left to search
  input_tokens: 32
  output_tokens: 16
  concurrency: 8
budget:
  time: 9m30s
"""


def campaign() -> Path:
    """Fetch the server and the model, and write the demo's campaign file beside the model."""
    server, weights = programs.find("llama-server"), model.fetch()
    command = json.dumps([str(server), "-m", str(weights)], ensure_ascii=False)
    # Renamed into place, because another demo may be reading it.
    with NamedTemporaryFile("w", encoding="utf-8", dir=weights.parent, delete=False) as draft:
        draft.write(CAMPAIGN.format(command=command))
    return Path(draft.name).replace(weights.with_name("demo.yaml"))
