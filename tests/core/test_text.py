import pytest

from checkpoint_doctor.core.keys import fold
from checkpoint_doctor.core.text import list_text, parse_size, printable, size_text


@pytest.mark.parametrize(
    ("text", "size_bytes"),
    [("5GB", 5 * 10**9), ("1.5 KiB", 1536), ("200", 200), ("2m", 2 * 10**6), ("-1", None)],
)
def test_sizes_are_read_as_people_write_them(text, size_bytes):
    assert parse_size(text) == size_bytes


def test_sizes_and_lists_are_short():
    assert [size_text(n) for n in (3, 1536, 5 << 40)] == ["3 B", "1.5 KiB", "5.0 TiB"]
    assert list_text("abcdefg") == "a, b, c and 4 more"


def test_escapes_and_direction_marks_are_spelt_out():
    assert printable("é\x1b[2J\n\u202e") == "é\\x1b[2J\\n\\u202e"


def test_layers_fold_at_every_level_but_not_across_kinds():
    keys = [f"layers.{a}.experts.{b}.w" for a in (0, 1, 2, 5) for b in range(2)]
    ((label, positions),) = fold(keys)
    assert (label, sorted(positions)) == ("layers.{0..2,5}.experts.{0..1}.w", list(range(8)))
    assert [label for label, _ in fold(["a.0", "a.1", "a.2"], "xyx")] == ["a.{0,2}", "a.1"]
