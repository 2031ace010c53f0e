import pytest

from arbor_profiler.engines.support import gguf_header


@pytest.mark.parametrize("data", [b"", b"not a model", b"GGUF" + b"\xff" * 40])
def test_a_damaged_model_has_no_facts(tmp_path, data):
    (tmp_path / "model.gguf").write_bytes(data)
    assert gguf_header.read(tmp_path / "model.gguf") == {}
