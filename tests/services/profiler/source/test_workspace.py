import os
import socket
import sys

import pytest

from arbor_profiler.errors import Fault
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.source import limits
from arbor_profiler.source.workspace import Workspace
from tests.support.claude import KEY
from tests.support.tree import FASTER


@pytest.fixture
async def space(bubblewrap, builds, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    return await Workspace.create(builds.prepared / "task", builds, Launcher.of(builds.serve), {}, [], ["cpu"])


async def python(space, code, seconds=20):
    return await space.run([sys.executable, "-c", code], seconds, device=False)


async def test_edits_in_a_workspace_become_a_patch(space):
    assert "kernel.py:3:SPEED" in await space.search("^SPEED", ".")
    space.edit("kernel.py", *FASTER)
    space.edit("new/file.py", "", "x = 1\n")
    assert space.read("kernel.py", 3, 1) == f"3\t{FASTER[1]}" and (await space.build())[0]
    patch = await space.diff()
    assert f"+{FASTER[1]}" in patch and "+++ b/new/file.py" in patch and patch.count("diff --git") == 2


async def test_a_command_cannot_write_outside_its_workspace(space, tmp_path, arbor_home):
    targets = [tmp_path / "work/escaped", tmp_path / "escaped", arbor_home / "escaped", f"{sys.prefix}/escaped"]
    for target in targets:
        await python(space, f"open({str(target)!r}, 'w')")
    assert (await python(space, "open('inside', 'w')"))[0]
    assert not any(map(os.path.exists, [*targets, tmp_path / "work/engine/inside"]))
    assert (space.copy.tree / "inside").exists()


async def test_a_command_cannot_read_a_key(space, tmp_path, arbor_home):
    files = [arbor_home / "root.key", tmp_path / "work/.env"]
    for file in files:
        file.write_text(KEY)
    reads = [await space.run(["cat", str(file)], 9, False) for file in files]
    environs = await python(space, "import glob; print([open(f, 'rb').read() for f in glob.glob('/proc/*/environ')])")
    named = await space.run(["echo", "${ANTHROPIC_API_KEY}"], 9, False)
    assert not any(succeeded for succeeded, _ in reads)
    assert "PATH=" in environs[1] and "ANTHROPIC" not in environs[1]
    assert named == (True, "${ANTHROPIC_API_KEY}\n")


async def test_a_path_or_a_link_that_leaves_the_workspace_is_refused(space, arbor_home):
    (arbor_home / "root.key").write_text(KEY)
    await space.run(["ln", "-s", str(arbor_home / "root.key"), "link"], 9, False)
    await space.run(["ln", "-s", "loop", "loop"], 9, False)
    for path in "link", "loop/../link", "../../../root.key", str(arbor_home / "root.key"):
        with pytest.raises(Fault, match="outside"):
            space.read(path, 1, 9)
        with pytest.raises(Fault, match="outside"):
            space.edit(path, "", "x")


async def test_a_command_has_no_network(space):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        succeeded, output = await python(space, f"import socket; socket.create_connection({ours.getsockname()})")
    assert not succeeded and "ConnectionRefusedError" in output


async def test_time_memory_and_output_are_limited(space, monkeypatch):
    assert "too much time" in (await python(space, "import time; time.sleep(60)", seconds=0.5))[1]
    assert len((await python(space, "print('x\\n' * 10**6)"))[1]) < 70_000
    monkeypatch.setattr(limits, "_MAX_MEMORY_SHARE", 1e-4)
    assert "too much memory" in (await python(space, "import time; x = b'x' * 10**8; time.sleep(60)"))[1]
