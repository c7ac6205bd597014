"""Each row of each table changes what `check` does with its example."""

import numpy as np
import pytest

import checkpoint_doctor as doctor
from checkpoint_doctor.core.name_table import NameTable
from checkpoint_doctor.formats import known_names as known
from tests.support.files import read, save, weights, write

TABLES = [table for table in vars(known).values() if isinstance(table, NameTable)]


def examples(*tables):
    return pytest.mark.parametrize("name", [row.example for t in tables for row in t])


def is_checked(name):
    save(weights(1), "repo/good.pt")
    files = doctor.check("repo").files
    return any(file.path.endswith(name) for file in files)


@pytest.mark.parametrize("table", TABLES)
def test_each_example_needs_its_own_row(table):
    for row in table:
        assert [other for other in table if NameTable(other).has(row.example)] == [row]


@examples(known.OTHER_FILES, known.DOCUMENTS)
def test_other_files_are_skipped_whatever_they_hold(name):
    write(f"repo/{name}", read(save(weights(1))))
    assert not is_checked(name)


@examples(known.AMBIGUOUS_SUFFIXES)
def test_an_ambiguous_suffix_goes_by_content(name):
    write(f"repo/{name}", "something else")
    assert not is_checked(name)
    write(f"repo/{name}", read(save(weights(1)))[:900])
    assert is_checked(name)


@examples(known.NAMES_OF_WEIGHTS, known.ARRAY_FILES_OF_WEIGHTS)
def test_a_usual_name_for_weights_counts_whatever_the_file_holds(name):
    write(f"repo/{name}", "something else")
    assert is_checked(name)


@examples(known.TRAINER_STATE)
def test_a_trainers_state_is_not_held_against_the_model(cli, name):
    cli("manifest", save(weights(1)), "--out", "net.json")
    assert doctor.check(write(name, read(save(weights(2), "other.pt"))), model="net.json").ok
    assert not doctor.check("other.pt", model="net.json").ok


@examples(known.PARAMETER_PATHS, known.PARAMETER_NAMES)
def test_keys_tell_weights_from_data(name):
    write("repo/README.md", "")
    np.savez("repo/a.npz", **{name: np.ones(1)})
    np.savez("repo/b.npz", **{name: np.ones(1)}, x=np.ones(1))
    assert (is_checked("a.npz"), is_checked("b.npz")) == (True, known.PARAMETER_PATHS.has(name))


@examples(known.UNREAD_FORMATS)
def test_weights_in_a_format_that_is_not_read_are_named(cli, name):
    path = write(f"repo/{name}", bytes(range(1, 200)))
    alone = cli("check", "repo")
    assert (alone.status, name in alone.err) == (2, True)
    save(weights(1), "repo/good.pt")
    assert cli("check", "repo", "--format", "json").json["unread_files"] == [str(path)]
    for words in (["check", "repo"], ["check", "repo/*"]):
        result = cli(*words)
        assert (result.status, name in result.out) == (0, True)
    assert name in cli("inspect", "repo").said
    assert not doctor.check("repo", exclude=name).unread_files
