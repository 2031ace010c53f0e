import pytest

from arbor_profiler.source.builds import Builds
from arbor_schemas.spec import Serve
from tests.support.tree import create_source_tree


@pytest.fixture
def builds(tmp_path, arbor_home, bench):
    folder = tmp_path / "work"
    folder.mkdir()
    return Builds(Serve(**create_source_tree(folder)), arbor_home / "prepared", "c")
