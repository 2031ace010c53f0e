import shutil
import subprocess

import pytest

from arbor_profiler.source.build_output import condense, edited_files
from tests.support.tree import FASTER, diff

UNUSED = "int {name}(void) {{\n    int unused_in_{name};\n    return 0;\n}}\n"


@pytest.fixture
def compile_c(tmp_path):
    if not shutil.which("cc"):
        pytest.skip("no C compiler")
    (tmp_path / "theirs.c").write_text("".join(UNUSED.format(name=f"theirs{number}") for number in range(50)))

    def compile_with(mine):
        (tmp_path / "mine.c").write_text(UNUSED.format(name="mine") + mine)
        done = subprocess.run(["cc", "-Wall", "theirs.c", "mine.c"], cwd=tmp_path, capture_output=True, text=True)
        return condense(f"[ 50%] Building C object\n{done.stderr}", ["src/mine.c"], done.returncode == 0)

    return compile_with


def test_only_warnings_in_edited_files_are_shown(compile_c):
    output = compile_c("int main(void) { return 0; }\n")
    assert "int unused_in_mine;" in output and "[warnings left out: 50]" in output
    assert "theirs" not in output and "Building" not in output


def test_an_error_is_shown_with_its_line(compile_c):
    output = compile_c("int main(void) { return nowhere; }\n")
    assert "error" in output and "return nowhere;" in output and "theirs" not in output


def test_a_linkers_complaint_is_shown(compile_c):
    assert "undefined reference" in compile_c("int lost(void);\nint main(void) { return lost(); }\n")


def test_nvccs_warnings_and_a_tracebacks_lines_are_told_apart():
    output = 'a.cu(3): warning #177-D: unused\n  int x;\nTraceback:\n  File "k.py", line 3\nSyntaxError: bad'
    assert condense(output, [], False) == 'Traceback:\n  File "k.py", line 3\nSyntaxError: bad\n[warnings left out: 1]'


def test_edited_files_come_from_the_patch():
    assert edited_files(diff(FASTER)) == ["kernel.py"]


def test_the_context_of_a_warning_in_inlined_code_goes_with_it(tmp_path):
    if not shutil.which("gcc"):
        pytest.skip("no GCC")
    code = "int a[2];\nstatic inline void put(int i) { a[i] = 1; }\nvoid f(void) { put(5); }\n"
    (tmp_path / "theirs.c").write_text(code)
    done = subprocess.run(["gcc", "-O2", "-Wall", "-c", "theirs.c"], cwd=tmp_path, capture_output=True, text=True)
    assert condense(done.stderr, [], True) == "[warnings left out: 1]"
