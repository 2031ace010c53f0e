from pathlib import Path

import pytest
from huggingface_hub import constants

from arbor_profiler.host.model_cache import hub_cache


@pytest.mark.parametrize(
    ("env", "folder"),
    [
        ({"HF_HUB_CACHE": "/a", "HF_HOME": "/b"}, "/a"),
        ({"HF_HOME": "/b", "XDG_CACHE_HOME": "/c"}, "/b/hub"),
        ({"XDG_CACHE_HOME": "/c"}, "/c/huggingface/hub"),
        ({}, constants.HF_HUB_CACHE),
    ],
)
def test_the_servers_own_variables_choose_its_cache(env, folder):
    assert hub_cache(env) == Path(folder)
