"""The demo: a small real model on llama.cpp, which needs no GPU and no key."""

import json
from pathlib import Path

from arbor_cli.local import programs
from arbor_cli.local.demo import model
from arbor_eventstore.files import write_atomically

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
    server = programs.find("llama-server")
    weights = model.fetch()
    command = json.dumps([str(server), "-m", str(weights)], ensure_ascii=False)
    file = weights.with_name("demo.yaml")
    write_atomically(file, CAMPAIGN.format(command=command))  # another demo may be reading it
    return file
