import asyncio
import os
import socket
import sys
import venv
from dataclasses import replace
from pathlib import Path

import pytest

from arbor_profiler.errors import Fault
from arbor_profiler.host import locks
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.source import limits
from arbor_profiler.source.workspace import Workspace
from arbor_schemas.microbench import Microbench
from tests.support.claude import KEY
from tests.support.tree import FASTER, diff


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
    assert space.read("kernel.py", 3, 1) == f"3\t{FASTER[1]}\n(8 lines in all)" and (await space.build())[0]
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
    for path in "link", "loop/../link", "../../../root.key", "/etc/passwd", "/tmp/../etc/passwd":
        with pytest.raises(Fault, match="outside"):
            space.read(path, 1, 9)
        with pytest.raises(Fault, match="outside"):
            space.edit(path, "", "x")
    with pytest.raises(Fault):
        space.read(str(arbor_home / "root.key"), 1, 9)


async def test_scratch_space_lasts_and_is_no_part_of_the_patch(space):
    space.edit("/tmp/bench/a.txt", "", "typed once\n")
    assert (await space.run(["cp", "/tmp/bench/a.txt", "/tmp/b.txt"], 9, False))[0]
    assert await space.run(["cat", "/tmp/b.txt"], 9, False) == (True, "typed once\n")
    assert space.read("/tmp/b.txt", 1, 9) == "1\ttyped once"
    assert await space.search("typed", "/tmp/bench") == "/tmp/bench/a.txt:1:typed once"
    assert await space.search("typed", ".") == "no line matches"
    assert await space.diff() == ""


async def test_a_link_left_in_scratch_space_is_not_mounted_on(space, tmp_path):
    (space.file("/tmp").root / "home").symlink_to(tmp_path / "elsewhere")
    assert (await space.run(["test", "-d", "/tmp/home", "-a", "!", "-L", "/tmp/home"], 9, False))[0]


async def test_the_original_can_be_read_and_run_but_not_changed(space):
    space.edit("kernel.py", *FASTER)
    assert FASTER[0] in space.read("/original/kernel.py", 3, 1)
    assert FASTER[1] in space.read(f"{space.builds.serve.source}/kernel.py", 3, 1)
    speed = ["python", "-B", "-c", "import kernel; print(kernel.SPEED)"]
    assert await space.run(speed, 9, False) == (True, "4.0\n")
    assert await space.run(speed, 9, False, original=True) == (True, "1.0\n")
    assert "Read-only" in (await space.run(["touch", "/original/x"], 9, False))[1]
    assert "Read-only" in (await space.run(["touch", "x"], 9, False, original=True))[1]
    with pytest.raises(Fault, match="read-only"):
        space.edit("/original/kernel.py", *FASTER)


async def test_only_commands_wait_for_a_timed_run(space, builds):
    async with asyncio.timeout(60), locks.hold(["cpu"]), locks.lock_folder(builds.folder):
        second = await Workspace.create(builds.prepared / "second", builds, space.launcher, {}, [], ["cpu"])
        waiting = asyncio.create_task(second.run(["true"], 9, False))
        second.edit("kernel.py", *FASTER)
        assert FASTER[1] in await second.search("^SPEED", "kernel.py")
        assert f"+{FASTER[1]}" in await second.diff()
        assert not waiting.done()
    assert (await waiting)[0]


async def test_a_retry_starts_with_the_earlier_edits_as_its_own(bubblewrap, builds):
    async def retry(name, patch):
        bench = Microbench(files={"a.py": "print(1)"}, command=("true",))
        launcher = Launcher.of(builds.serve)
        return await Workspace.create(builds.prepared / name, builds, launcher, {}, [], ["cpu"], patch.encode(), bench)

    space = await retry("applies", diff(FASTER))
    assert f"+{FASTER[1]}" in await space.diff() and not space.notice
    assert space.file("/tmp/bench/a.py").read_text() == "print(1)"
    stale = await retry("stale", diff(FASTER).replace("-SPEED = 1.0", "-SPEED = 2.0"))
    assert "/tmp/earlier.patch" in stale.notice and FASTER[1] in stale.read("/tmp/earlier.patch", 1, 99)


async def test_the_gates_run_on_the_edits_so_far(space):
    with pytest.raises(Fault, match="no edit"):
        await space.gates(0, None, {}, 60)
    space.edit("kernel.py", "sum(numbers)", "0.5")
    passed, output = await space.gates(0, None, {}, 60)
    assert not passed and "compiles: passed" in output and "matches: FAILED" in output


async def test_a_pyenv_shim_works(space, monkeypatch):
    shims = Path.home() / ".pyenv/shims"
    if not (shims / "python3").exists():
        pytest.skip("pyenv is not installed")
    monkeypatch.setenv("PATH", f"{shims}:/usr/bin:/bin")
    space.launcher = Launcher.of(space.builds.serve)
    assert await space.run([str(shims / "python3"), "-c", "import ssl; print(1)"], 30, False) == (True, "1\n")


@pytest.mark.parametrize("symlinks", [True, False])
async def test_python_is_that_of_the_servers_venv(space, symlinks):
    serve = space.copy.serve
    venv.create(Path(serve.cwd, "env"), symlinks=symlinks)
    space.copy = replace(space.copy, serve=serve.model_copy(update={"command": ("env/bin/python", "serve.py")}))
    assert await space.run(["python", "-c", "import sys; print(sys.prefix)"], 9, False) == (True, f"{serve.cwd}/env\n")


async def test_a_command_has_no_network(space):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        succeeded, output = await python(space, f"import socket; socket.create_connection({ours.getsockname()})")
    assert not succeeded and "ConnectionRefusedError" in output


async def test_time_memory_and_output_are_limited(space, monkeypatch):
    assert "too much time" in (await python(space, "import time; time.sleep(60)", seconds=0.5))[1]
    assert len((await python(space, "print('x\\n' * 10**6)"))[1]) < 70_000
    monkeypatch.setattr(limits, "_MAX_MEMORY_SHARE", 1e-4)
    assert "too much memory" in (await python(space, "import time; x = b'x' * 10**8; time.sleep(60)"))[1]


async def test_a_command_finds_the_modules_that_the_server_does(space):
    serve = space.copy.serve
    Path(serve.cwd, "modules").mkdir()
    Path(serve.cwd, "modules/extra.py").write_text("print(7)")
    space.copy = replace(space.copy, serve=serve.model_copy(update={"env": {"PYTHONPATH": "modules"}}))
    assert await python(space, "import extra") == (True, "7\n")
