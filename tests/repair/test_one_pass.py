"""An output that is begun while the input is read is the one that two passes would write."""

import os
from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import checkpoint_doctor as doctor
from checkpoint_doctor.diagnosis import one_pass
from checkpoint_doctor.files.sink import Sink
from checkpoint_doctor.output import head_start
from tests.support.files import read, save, write
from tests.support.judge import assert_same, problems


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(one_pass, "SMALLEST_AVERAGE_BYTES", 0)


def mixed():
    return {"plain": torch.randn(300, 200), "turned": torch.randn(50, 70).t()}


def test_unchanged_storages_are_not_read_again(eager):
    state = mixed()
    with mock.patch.object(Sink, "copy_in_kernel", return_value=False) as copy:
        assert doctor.fix(save(state), "out.pt").ok
    assert max((call.args[-1] for call in copy.call_args_list), default=0) < 1000
    assert_same(state, torch.load("out.pt"))


def test_damage_leaves_nothing_behind(eager):
    data = bytearray(read(save(mixed())))
    data[100_000] ^= 1
    assert problems(doctor.fix(write("in.pt", bytes(data)), "out.pt")) == ["checksum-mismatch"]
    assert os.listdir() == ["in.pt"]


def test_a_wrong_forecast_is_thrown_away(eager):
    state = mixed()
    data = bytearray(read(save(state)))
    data[100_000] ^= 1
    doctor.fix(write("in.pt", bytes(data)), "out.pt", salvage=True)
    assert_same({"turned": state["turned"]}, torch.load("out.pt"))
    assert sorted(os.listdir()) == ["in.pt", "out.pt"]


KINDS = {
    "plain": lambda base: base.clone(),
    "turned": lambda base: base.clone().t(),
    "tied": lambda base: base,
    "column": lambda base: base[:, 1],
    "expanded": lambda base: torch.ones(1).expand(5),
    "nan": lambda base: base / 0,
    "empty": lambda base: torch.ones(0),
    "sparse": lambda base: base.to_sparse(),
}


@given(
    st.lists(st.sampled_from(list(KINDS)), min_size=1, max_size=6),
    st.sampled_from([1, 500, 10**6]),
    st.booleans(),
    st.sampled_from([{}, {"to": "torch"}, {"rename": {"t0": "first"}}]),
)
def test_one_pass_writes_what_two_would(kinds, batch_bytes, legacy, options):
    base = torch.randn(9, 7)
    state = {f"t{number}": KINDS[kind](base) for number, kind in enumerate(kinds)}
    torch.save(state, "in.pt", _use_new_zipfile_serialization=not legacy)
    twice = doctor.fix("in.pt", "out.pt", force=True, **options)
    expected = read("out.pt")
    with (
        mock.patch.object(one_pass, "SMALLEST_AVERAGE_BYTES", 0),
        mock.patch.object(head_start, "BATCH_BYTES", batch_bytes),
    ):
        assert doctor.fix("in.pt", "out.pt", force=True, **options) == twice
    assert read("out.pt") == expected
