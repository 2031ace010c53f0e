import sys

from arbor_profiler.process.launcher import Launcher
from arbor_profiler.source import sandbox
from arbor_schemas import build_commands
from arbor_schemas.spec import Serve
from tests.support.tree import FASTER, KERNEL, diff


async def test_a_copy_is_built_once_and_the_users_tree_never_changes(bubblewrap, builds, tmp_path):
    launcher, patch = Launcher.of(builds.serve), [diff(FASTER).encode()]
    first = await builds.get(launcher, {}, patch)
    (first.tree / "mark").touch()
    assert ((await builds.get(launcher, {}, patch)).tree / "mark").exists()
    assert FASTER[1] in (first.tree / "kernel.py").read_text()
    assert (tmp_path / "work/engine/kernel.py").read_text() == KERNEL


async def test_without_a_sandbox_a_python_package_is_overlaid(builds, tmp_path, monkeypatch):
    monkeypatch.setattr(sandbox, "find_bwrap", lambda: None)
    (tmp_path / "work/engine/__init__.py").touch()
    launcher = Launcher.of(builds.serve)
    copy = await builds.get(launcher, {}, [diff(FASTER).encode()])
    asked = [sys.executable, "-P", "-c", "from engine import kernel; print(kernel.SPEED)"]
    assert await copy.launcher(launcher).output_of(asked) == "4.0\n"


def test_build_options_go_at_their_placeholder_or_into_a_cmake_step():
    def commands(*words):
        return build_commands.commands(Serve(command=("s",), build=(words,)), {"build:FAST": "ON", "--batch": "8"})

    assert commands("make", "{options}") == [["make", "-DFAST=ON"]]
    assert commands("cmake", "--build", "out") == [
        ["cmake", "-S", ".", "-B", "out", "-DFAST=ON"],
        ["cmake", "--build", "out"],
    ]
