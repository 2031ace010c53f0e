"""The atomic writer and the file lock."""

import subprocess
import sys

import pytest

from arbor_eventstore import locks
from arbor_eventstore.files import atomic_writer, write_atomically


def test_an_interrupted_write_leaves_only_the_old_file(tmp_path):
    file = tmp_path / "file"
    write_atomically(file, "old")
    with pytest.raises(KeyboardInterrupt), atomic_writer(file) as stream:
        stream.write(b"new")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("private", "mode"), [(False, 0o664), (True, 0o600)])
def test_a_replaced_file_keeps_its_mode_unless_it_is_private(tmp_path, private, mode):
    file = tmp_path / "file"
    file.touch()
    file.chmod(0o664)
    write_atomically(file, "new", private=private)
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new", mode)


def test_a_shared_lock_keeps_out_only_exclusive_holders(tmp_path):
    file = tmp_path / "lock"
    with locks.acquire(file, shared=True):
        assert locks.is_free(file, shared=True)
        assert not locks.is_free(file)
    assert locks.is_free(file)


def test_a_child_holds_an_inherited_lock_until_it_exits(tmp_path):
    file = tmp_path / "lock"
    with locks.acquire(file) as lock:
        child = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE, pass_fds=[lock.descriptor])
    assert not locks.is_free(file)
    child.communicate(b"\n")
    assert locks.is_free(file)
