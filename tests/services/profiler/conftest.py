import pytest

from arbor_profiler.host import hardware
from tests.services.profiler.bench import Bench
from tests.services.profiler.gpu_host import GPUS, Vllm
from tests.support.sim import Campaign


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setenv("ARBOR_LOCKS", str(tmp_path / "locks"))
    return Bench(tmp_path)


@pytest.fixture
def campaign(monkeypatch):
    monkeypatch.setattr(hardware, "installed_gpus", lambda: GPUS)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return Campaign(Vllm({}))
