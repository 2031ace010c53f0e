import pytest

from arbor_profiler.source.builds import Builds
from arbor_schemas.spec import Serve
from tests.support.tree import lay_out


@pytest.fixture
def builds(tmp_path, arbor_home, bench):
    folder = tmp_path / "work"
    folder.mkdir()
    return Builds(Serve(**lay_out(folder)), arbor_home / "prepared", "c")
