"""Diffs as git, difflib and people write them."""

import difflib
from pathlib import Path

import pytest

from checkpoint_doctor import DoctorError
from checkpoint_doctor.curing.own_diff import changes_in
from checkpoint_doctor.trials.changes import SetFile

OLD, NEW = ["a\n", "b\n", "c\n"], ["a\n", "x\n", "y\n", "c\n"]


@pytest.mark.parametrize("header", ["", "diff --git a/{0} b/{0}\nindex 1234567..89abcde 100644\n"])
@pytest.mark.parametrize("counts", ["-1,3 +1,4", "-1,2 +1,2", "-1,9 +1,9"])
def test_a_diff_of_two_files_changes_both(header, counts):
    names, text = ("one.py", "two.py"), ""
    for name in names:
        Path(name).write_text("".join(OLD))
        lines = difflib.unified_diff(OLD, NEW, f"a/{name}", f"b/{name}")
        text += header.format(name) + "".join(lines).replace("-1,3 +1,4", counts)
    Path("mine.diff").write_text(text)
    assert changes_in("mine.diff") == tuple(SetFile(name, b"a\nx\ny\nc\n") for name in names)


@pytest.mark.parametrize("text", ["", "use --kernel 2\n"])
def test_what_is_no_diff_is_refused(text):
    Path("mine.diff").write_text(text)
    with pytest.raises(DoctorError, match=r"mine\.diff"):
        changes_in("mine.diff")


@pytest.mark.parametrize("ending", ["", "\n", "\n\n\n", "\n  \n"])
def test_blank_lines_at_the_end_do_not_count(ending):
    Path("job.py").write_text("a\nb\n\nc\n")
    Path("mine.diff").write_text(f"--- a/job.py\n+++ b/job.py\n@@ -1,2 +1,2 @@\n a\n-b\n+x{ending}")
    assert changes_in("mine.diff") == (SetFile("job.py", b"a\nx\n\nc\n"),)
