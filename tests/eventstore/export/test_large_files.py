import io
import sys

import pytest

from arbor_eventstore.export import reading
from arbor_schemas.errors import BadInput


def test_a_file_of_3_gb_is_refused_for_its_size(tmp_path):
    file = tmp_path / "large.jsonl"
    with file.open("wb") as sparse:
        sparse.truncate(3 * 10**9)
    with pytest.raises(BadInput, match=r"large\.jsonl is over 2 GB.*without --artifacts"):
        reading.read(file)


@pytest.mark.parametrize("file", ["-", "/dev/zero"])
def test_a_stream_is_read_only_up_to_the_limit(monkeypatch, file):
    monkeypatch.setattr(reading, "_MAX_BYTES", 1000)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"x" * 1001)))
    with pytest.raises(BadInput, match="too large to read as an export"):
        reading.read(file)


def test_a_file_that_does_not_fit_in_memory_is_refused_for_that(monkeypatch, tmp_path):
    def parse(text):
        raise MemoryError

    monkeypatch.setattr(reading, "parse", parse)
    file = tmp_path / "large.jsonl"
    file.write_text('{"arbor_export":1}')
    with pytest.raises(BadInput, match="too large for the memory here"):
        reading.read(file)
