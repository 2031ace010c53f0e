"""Copies of a source tree: the gates, the sandbox and a task's workspace."""

import os
import socket
import sys

import pytest

from arbor_profiler.errors import Fault
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.source import place, sandbox
from arbor_profiler.source.builds import Builds
from arbor_profiler.source.gates import Gates
from arbor_profiler.source.workspace import Workspace
from arbor_schemas import build_commands
from arbor_schemas.spec import Serve
from tests.support.claude import KEY
from tests.support.tree import FASTER, KERNEL, diff, lay_out


@pytest.fixture
def builds(tmp_path, arbor_home, bench):
    (folder := tmp_path / "work").mkdir()
    return Builds(Serve(**lay_out(folder)), arbor_home / "prepared", "c")


@pytest.fixture
async def space(bubblewrap, builds, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    return await Workspace.create(builds.prepared / "task", builds, Launcher.of(builds.serve), {}, [], ["cpu"])


async def python(space, code, seconds=20):
    return await space.run([sys.executable, "-c", code], seconds, device=False)


@pytest.mark.parametrize(
    ("edits", "failed"),
    [
        ([FASTER], None),
        ([("def total", "def def")], "compiles"),
        ([FASTER, ("sum(numbers)", "sum(numbers[1:])")], "matches"),
        ([("SPEED = 1.0", "SPEED = 0.5")], "wins"),
        ([FASTER, ("sum(numbers)", "sum(map(abs, numbers))")], "survives"),
    ],
)
async def test_a_patch_stops_at_the_first_gate_that_it_fails(bubblewrap, builds, edits, failed):
    gated = await Gates(builds, Launcher.of(builds.serve), {}, [diff(*edits).encode()]).run(0)
    assert [gate.name for gate in gated.gates if not gate.passed] == ([failed] if failed else []), gated
    assert failed or len(gated.gates) == 4


async def test_a_copy_is_built_once_and_the_users_tree_never_changes(bubblewrap, builds, tmp_path):
    launcher, patch = Launcher.of(builds.serve), [diff(FASTER).encode()]
    first = await builds.get(launcher, {}, patch)
    (first.tree / "mark").touch()
    assert ((await builds.get(launcher, {}, patch)).tree / "mark").exists()
    assert FASTER[1] in (first.tree / "kernel.py").read_text()
    assert (tmp_path / "work/engine/kernel.py").read_text() == KERNEL


async def test_without_a_sandbox_a_python_package_is_overlaid(builds, tmp_path, monkeypatch):
    monkeypatch.setattr(sandbox, "program", lambda: None)
    (tmp_path / "work/engine/__init__.py").touch()
    launcher = Launcher.of(builds.serve)
    copy = await builds.get(launcher, {}, [diff(FASTER).encode()])
    asked = [sys.executable, "-P", "-c", "from engine import kernel; print(kernel.SPEED)"]
    assert await copy.enter(launcher).ask(asked) == "4.0\n"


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
    assert (space.place.tree / "inside").exists()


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
    monkeypatch.setattr(place, "_MEMORY_SHARE", 1e-4)
    assert "too much memory" in (await python(space, "import time; x = b'x' * 10**8; time.sleep(60)"))[1]


def test_build_options_go_at_their_placeholder_or_into_a_cmake_step():
    def commands(*words):
        return build_commands.commands(Serve(command=("s",), build=(words,)), {"build:FAST": "ON", "--batch": "8"})

    assert commands("make", "{options}") == [["make", "-DFAST=ON"]]
    assert commands("cmake", "--build", "out") == [
        ["cmake", "-S", ".", "-B", "out", "-DFAST=ON"],
        ["cmake", "--build", "out"],
    ]
