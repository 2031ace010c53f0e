import tarfile
from io import BytesIO

import pytest

from arbor_common import trees


def test_a_tree_travels_whole_and_always_as_the_same_bytes(tmp_path):
    for name in "src/a.c", ".git/config", "build/CMakeCache.txt":
        file = tmp_path / "tree" / name
        file.parent.mkdir(parents=True)
        file.write_text(name)
    (tmp_path / "tree/run").symlink_to("src/a.c")
    (tmp_path / "tree/src/a.c").chmod(0o755)
    packed = trees.pack(tmp_path / "tree")
    copy = tmp_path / "far/copy"
    trees.unpack(packed, copy)
    assert sorted(path.name for path in copy.rglob("*")) == ["a.c", "run", "src"]
    assert (copy / "run").read_text() == "src/a.c" and (copy / "run").stat().st_mode & 0o100
    assert trees.pack(copy) == packed


def test_an_archive_writes_nothing_outside_its_folder(tmp_path):
    buffer = BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("../../escaped"))
    with pytest.raises(tarfile.FilterError):
        trees.unpack(buffer.getvalue(), tmp_path / "copy")
    assert not list(tmp_path.iterdir())
