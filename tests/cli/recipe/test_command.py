"""`arbor recipe`, on campaigns in a real home."""

import os
import stat
from pathlib import Path

import pytest

from arbor_cli.connection import Connector
from arbor_cli.home import Home
from tests.cli.recipe.campaigns import finished
from tests.support import history
from tests.support.terminal import arbor, ask


@pytest.fixture
def store(nats_server):
    def store(command):
        campaign = finished(command, {"--max-num-seqs": "256"})
        with Connector.open(history.create_simulation_home(Home.locate())) as connector:
            history.store(connector, history.sign_as_campaign("abc123", campaign.entries))

    return store


def test_standard_output_has_the_recipe_alone_and_a_saved_script_can_be_run(store):
    store("vllm serve org/model")
    printed = arbor("recipe")
    assert printed.stdout.startswith("#!") and "campaign abc123" in printed.stderr
    assert ask("recipe", "abc", "-o", "out/")["text"] == Path("out/abc123-serve.sh").read_text() == printed.stdout
    assert os.access("out/abc123-serve.sh", os.X_OK)


def test_a_secret_in_the_users_own_file_goes_to_a_private_file_and_nowhere_else(store):
    Path("own.yaml").write_text("model: org/model\napi-key: hunter2hunter2\n")
    store("vllm serve --config own.yaml")
    refused = arbor("recipe", "--format", "vllm-config", code=2)
    saved = arbor("recipe", "--format", "vllm-config", "-o", "new.yaml", "--json")
    assert "give -o a file" in refused.stderr and "hunter2" not in refused.stderr + saved.stdout + saved.stderr
    assert Path("new.yaml").read_text() == Path("own.yaml").read_text() + "max-num-seqs: 256\n"
    assert stat.S_IMODE(Path("new.yaml").stat().st_mode) == 0o600


@pytest.mark.parametrize("words", ["--format helm", "--image mine", "--format compose --image a#b", "--config c.yaml"])
def test_an_option_that_cannot_be_used_is_refused(words):
    assert words.split()[-2] in arbor("recipe", *words.split(), code=2).stderr
