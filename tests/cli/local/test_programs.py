import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from arbor_cli.local import programs
from arbor_cli.local.programs import cache, sources
from arbor_cli.local.programs.sources import CondaForge, Copy, Debian, Debian13, Unavailable
from arbor_eventstore.broker.nats_server import storage_config, version
from arbor_eventstore.broker.streams import is_vulnerable
from arbor_schemas.errors import BadInput, Failed


def executable(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("#!/bin/sh\n")
    path.chmod(0o755)
    return path


class FakeSource:
    """A source that unpacks the given files, and then fails if it is given an error."""

    title = "a fake source"

    def __init__(self, *files, error=None):
        self.files = files
        self.error = error
        self.fetches = 0

    def unpack(self, staging, final):
        self.fetches += 1
        for file in self.files:
            executable(staging / file)
        time.sleep(0.05)
        if self.error:
            raise self.error


@pytest.fixture
def use_sources(tmp_path, monkeypatch):
    """A machine without nats-server, which can be fetched from the given sources."""
    monkeypatch.setattr(cache, "root", lambda: tmp_path / "cache")
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.delenv("ARBOR_NATS_SERVER", raising=False)
    program = programs.FETCHABLE["nats-server"]
    return lambda *sources: monkeypatch.setitem(programs.FETCHABLE, "nats-server", replace(program, sources=sources))


def test_the_variable_comes_before_path_and_path_before_the_cache(use_sources, tmp_path, monkeypatch):
    use_sources(FakeSource("bin/nats-server"))
    assert programs.find("nats-server").is_relative_to(tmp_path / "cache")
    on_path = executable(tmp_path / "path/nats-server")
    assert programs.find("nats-server") == on_path
    chosen = executable(tmp_path / "my server")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ARBOR_NATS_SERVER", "./my server")
    assert programs.find("nats-server") == chosen


@pytest.mark.parametrize("name", ["missing", "folder", "folder/text"])
def test_a_variable_that_names_no_program_is_bad_input(use_sources, tmp_path, monkeypatch, name):
    use_sources(FakeSource("bin/nats-server"))
    executable(tmp_path / "folder/text").chmod(0o644)
    monkeypatch.setenv("ARBOR_NATS_SERVER", str(tmp_path / name))
    with pytest.raises(BadInput, match="ARBOR_NATS_SERVER"):
        programs.find("nats-server")


def test_only_find_fetches_and_its_progress_goes_to_standard_error(use_sources, capsys):
    use_sources(FakeSource("bin/nats-server"))
    assert programs.installed("nats-server") is None
    assert programs.find("nats-server") == programs.installed("nats-server")
    assert capsys.readouterr() == ("", "Fetching nats-server from a fake source\n")


def test_callers_at_the_same_time_share_one_fetch(use_sources):
    source = FakeSource("bin/nats-server")
    use_sources(source)
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(programs.find, ["nats-server"] * 4))) == 1
    assert source.fetches == 1


def test_the_next_source_starts_clean_after_a_failure(use_sources):
    use_sources(FakeSource("bin/debris", error=Unavailable("cut off")), FakeSource("bin/nats-server"))
    assert not programs.find("nats-server").with_name("debris").exists()


def test_an_interrupted_fetch_installs_nothing(use_sources):
    use_sources(FakeSource("bin/nats-server", error=KeyboardInterrupt()))
    with pytest.raises(KeyboardInterrupt):
        programs.find("nats-server")
    assert programs.installed("nats-server") is None


def test_a_program_deleted_from_the_cache_is_fetched_again(use_sources):
    use_sources(FakeSource("bin/nats-server"))
    programs.find("nats-server").unlink()
    assert programs.find("nats-server").is_file()


def test_when_every_source_fails_the_message_says_why_and_what_to_install(use_sources):
    use_sources(CondaForge("not a [spec"), Debian("nats-server"), FakeSource("bin/other"))
    with pytest.raises(Failed) as failure:
        programs.find("nats-server")
    for words in ("conda-forge: ", "'apt-get'", "holds no nats-server", "Install nats-server", "ARBOR_NATS_SERVER"):
        assert words in str(failure.value)


def test_a_cache_that_cannot_be_written_is_named(use_sources, tmp_path):
    use_sources(FakeSource("bin/nats-server"))
    (tmp_path / "cache").touch()
    with pytest.raises(Failed, match=r"Cannot write .*cache"):
        programs.find("nats-server")


def test_what_an_earlier_release_fetched_is_replaced(use_sources, tmp_path):
    executable(tmp_path / "cache/programs/nats-server/bin/nats-server").write_text("old")
    use_sources(FakeSource("bin/nats-server"), Copy("nats-server"))
    assert programs.find("nats-server").read_text() != "old"


def test_without_a_network_what_an_earlier_release_fetched_still_serves(use_sources, tmp_path):
    executable(tmp_path / "cache/programs/nats-server/bin/nats-server").write_text("old")
    use_sources(FakeSource(error=Unavailable("no network")), Copy("nats-server"))
    assert programs.find("nats-server").read_text() == "old"


@pytest.mark.skipif(not Path(sources._DEBIAN_KEYRING).exists(), reason="this host is not Debian")
def test_debian_13_is_refused_unless_a_key_of_the_keyring_signed_it(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_DEBIAN_KEYRING", "/usr/share/keyrings/debian-archive-removed-keys.gpg")
    with pytest.raises(Unavailable, match="not signed"):
        Debian13("nats-server").unpack(tmp_path, tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_real_nats_server_syncs_and_has_no_known_hole(nats_server):
    assert not is_vulnerable(version(nats_server))
    assert "sync_interval: always" in storage_config(version(nats_server))


def test_the_real_llama_server_has_its_quantizer_beside_it(llama_server):
    assert shutil.which("llama-quantize", path=llama_server.parent)
