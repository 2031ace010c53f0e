"""What came with steering, which every later release must keep. Never make `2/` anew.

Its campaign is simulated: a ban undoes a keep, a setting is tried, and it goes on after its end under a looser accuracy
limit. `answers.json` has what the commands said, and `surface.txt` the names of the Python API.
"""

import json
from pathlib import Path

import pytest

from tests.releases.surface import surface
from tests.releases.test_format_1 import holds
from tests.support.terminal import ask

STORED = Path(__file__).with_name("2")
ANSWERS = json.loads((STORED / "answers.json").read_text())


def test_no_name_of_the_python_api_is_gone():
    assert set((STORED / "surface.txt").read_text().splitlines()) - surface() == set()


@pytest.mark.parametrize("command", ["audit", "replay"])
def test_the_steered_export_reads_as_it_did(command):
    assert holds(ask(command, STORED / "campaign.jsonl"), ANSWERS[command])
