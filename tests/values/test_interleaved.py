import hashlib
from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import checkpoint_doctor as doctor
from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.files.local import LocalFile, LocalPlace
from checkpoint_doctor.values import interleaved
from checkpoint_doctor.values.devices import engine_for
from checkpoint_doctor.values.scan import scan
from tests.support.files import read, save
from tests.support.judge import assert_same


@pytest.fixture
def sizes(monkeypatch):
    """The size of every read."""
    sizes, real = [], LocalFile.read_into
    monkeypatch.setattr(
        LocalFile, "read_into", lambda own, at, to: (sizes.append(len(to)), real(own, at, to))
    )
    return sizes


def columns(matrix, path="in.pt"):
    return save({str(n): column for n, column in enumerate(matrix.t())}, path)


def test_columns_are_compared_described_and_hashed_in_a_few_passes(sizes, cli):
    matrix = torch.randn(2000, 200)
    moved = matrix.clone()
    moved[5:8, 7] += 2
    (change,) = doctor.diff(columns(matrix), columns(moved, "moved.pt")).changes
    assert (change.key, change.values.changed) == ("7", 3)
    described = doctor.inspect("in.pt", stats=True).files[0].tensors
    assert [info.statistics.maximum for info in described] == matrix.amax(0).tolist()
    cli("manifest", "in.pt", "--hashes", "--out", "m.json")
    digest = hashlib.sha256(matrix[:, 9].contiguous().numpy().tobytes()).hexdigest()
    assert digest in read("m.json").decode()
    assert sum(sizes) < 20 * matrix.nbytes


def test_columns_do_not_each_read_the_storage(sizes):
    matrix = torch.randn(2000, 200)
    doctor.check(columns(matrix))
    assert sum(sizes) < 3 * matrix.nbytes
    sizes.clear()
    assert doctor.fix("in.pt", "out.pt").ok
    assert sum(sizes) < 12 * matrix.nbytes


AXES = st.lists(st.tuples(st.integers(1, 5), st.integers(0, 30)), min_size=1, max_size=3)


@given(
    st.lists(st.tuples(st.integers(0, 40), AXES), min_size=3, max_size=8),
    st.sampled_from([torch.float16, torch.float32, torch.complex128]),
    st.sampled_from([16, 100, 4096]),
)
def test_each_view_is_summarized_and_written_as_torch_sees_it(layouts, dtype, band_bytes):
    base = torch.arange(500).to(dtype)
    base[::7] = torch.nan
    views = [base.as_strided(*zip(*axes, strict=True), offset) for offset, axes in layouts]
    with LocalPlace(save(views)) as place, mock.patch.object(interleaved, "BAND_BYTES", band_bytes):
        read = open_checkpoint(place)
        found = scan(read.storages, read.tensors, engine_for()).summaries
        doctor.fix("in.pt", "out.pt", force=True)
    assert_same(views, torch.load("out.pt"))
    for view, tensor in zip(views, read.tensors, strict=True):
        distinct = view[tuple(slice(None if step else 1) for step in view.stride())]
        assert found[tensor.view].nans == distinct.isnan().sum()
