import pytest

from tests.services.profiler.bench import Bench


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setenv("ARBOR_LOCKS", str(tmp_path / "locks"))
    return Bench(tmp_path)
