import re
from pathlib import Path

from arbor_common.claude.loop import MAX_RESULT_CHARS
from arbor_profiler.source.task_files import TaskFile


def file_of(folder, rows):
    (folder / "a.c").write_text("\n".join(rows))
    return TaskFile.locate("a.c", {Path(): folder})


def test_a_long_range_is_read_whole_by_going_on_where_each_answer_says(tmp_path):
    rows = [f"{number} {'x' * 70}" for number in range(3000)]
    file = file_of(tmp_path, rows)
    seen = []
    first = 1
    while first:
        page = file.show(first, len(rows))
        assert len(page) < MAX_RESULT_CHARS
        seen += re.findall(r"^\d+\t(.*)", page, re.MULTILINE)
        following = re.search(r"go on with first_line (\d+)", page)
        first = following and int(following[1])
    assert seen == rows


def test_a_line_that_is_too_long_is_cut_and_passed(tmp_path):
    page = file_of(tmp_path, ["x" * 50_000, "y"]).show(1, 2)
    assert len(page) < MAX_RESULT_CHARS and "left out" in page and page.endswith("first_line 2)")
