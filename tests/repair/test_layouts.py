"""What `fix` changes in a file alone, and all that it must keep."""

import argparse
from collections import OrderedDict

import pytest
import safetensors
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import checkpoint_doctor as doctor
from tests.support.files import read, save, save_from_gpu, transposed, write
from tests.support.judge import assert_same, finding, notes, problems, tensors_in, tied
from tests.support.strategies import DTYPES, nestings, tensors


@given(value=nestings(tensors()))
def test_inspect_lists_any_nesting_as_torch_does(value):
    listed = doctor.inspect(save(value)).files[0].tensors
    assert [(t.key, t.dtype, t.shape, t.stride, t.contiguous) for t in listed] == [
        (key, str(t.dtype)[6:], t.shape, t.stride(), t.is_contiguous())
        for key, t in tensors_in(torch.load("in.pt"))
    ]


@given(data=st.data(), legacy=st.booleans(), protocol=st.sampled_from([2, 2, 1, 3, 4, 5]))
def test_any_nesting_is_repaired_bit_for_bit(data, legacy, protocol):
    value = data.draw(nestings(tensors(DTYPES[:12] if legacy else DTYPES)))
    save(value, legacy=legacy, pickle_protocol=protocol)
    report = doctor.fix("in.pt", "out.pt", force=True)
    assert report.files[0].format == ("torch-legacy" if legacy else "torch-zip")
    assert set(problems(report)) <= {"non-finite", "all-zero"}

    repaired = torch.load("out.pt")
    assert_same(value, repaired)
    pairs = [(a, b) for (_, a), (_, b) in zip(tensors_in(value), tensors_in(repaired), strict=True)]
    assert all(new.is_contiguous() for _, new in pairs)
    for old, new in pairs:
        assert all(tied(new, b) for a, b in pairs if tied(old, a) and old.numel())

    assert not doctor.fix("out.pt", "again.pt", force=True).files[0].repairs
    assert read("again.pt") == read("out.pt")


def test_the_output_is_the_file_that_torch_would_write_in_its_layout():
    state = {"a": torch.randn(5, 7).t(), "none": torch.empty(0), "b": torch.randn(3).expand(9, 3)}
    doctor.fix(save(state), "out.pt")
    assert_same(state, torch.load("out.pt", mmap=True))
    with torch.utils.serialization.config.patch("load.calculate_storage_offsets", True):
        assert_same(state, torch.load("out.pt", mmap=True))


def test_a_small_view_sheds_its_storage():
    state = {"w": torch.randn(1000, 100)[3:5]}
    report = doctor.fix(save(state), "out.pt")
    assert [repair.rule for repair in report.files[0].repairs] == ["oversized-storage"]
    assert_same(state, torch.load("out.pt"))
    assert torch.load("out.pt")["w"].untyped_storage().nbytes() == 800


def test_a_storage_that_is_saved_itself_stays_whole():
    big = torch.randn(5000)
    doctor.fix(save({"w": big[:6].view(2, 3).t(), "all": big.storage()}), "out.pt")
    assert torch.load("out.pt")["all"].tolist() == big.tolist()


def test_metadata_parameters_and_ties_are_kept():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 4))
    model[0].weight = model[2].weight = nn.Parameter(torch.randn(4, 4).t())
    state = model.state_dict(keep_vars=True)
    doctor.fix(save(state), "out.pt")
    repaired = torch.load("out.pt")
    assert_same(state, repaired)
    assert repaired["0.weight"] is repaired["2.weight"]
    assert repaired["0.weight"].is_contiguous()


def test_unknown_objects_and_cycles_are_carried_through():
    holder = argparse.Namespace(lr=0.1, mean=torch.randn(3, 2).t(), tags={"a", "b"}, raw=b"\0\xff")
    holder.own = holder
    report = doctor.fix(save({"args": holder, "cpu": "cpu"}), "out.pt", map_location="cuda:1")
    assert problems(report) == ["needs-unsafe-load"]
    repaired = torch.load("out.pt", map_location="cpu", weights_only=False)
    copy = repaired["args"]
    assert (copy.own, copy.lr, copy.tags, copy.raw) == (copy, 0.1, {"a", "b"}, b"\0\xff")
    assert repaired["cpu"] == "cpu"
    assert copy.mean.is_contiguous()
    assert_same(holder.mean, copy.mean)


def test_a_pickled_module_is_repaired_and_still_runs():
    model = nn.Sequential(OrderedDict(fc=nn.Linear(3, 5), act=nn.ReLU()))
    model.fc.weight = nn.Parameter(torch.randn(3, 5).t())
    assert finding(doctor.inspect(save(model)), "non-contiguous").keys == ("fc.weight",)
    doctor.fix("in.pt", "out.pt")
    repaired, batch = torch.load("out.pt", weights_only=False), torch.randn(2, 3)
    assert repaired.fc.weight.is_contiguous()
    torch.testing.assert_close(repaired(batch), model(batch))


@pytest.mark.parametrize("legacy", [False, True])
def test_map_location_lets_a_laptop_open_a_gpu_checkpoint(legacy):
    state = transposed()
    save_from_gpu(state, legacy=legacy)
    assert finding(doctor.fix("in.pt", "kept.pt"), "device-tag").keys == ("w", "b")
    assert not doctor.fix("in.pt", "out.pt", map_location="cpu").findings
    assert_same(state, torch.load("out.pt"))


def test_safetensors_metadata_is_kept_through_an_edit():
    save({"w": torch.ones(2)}, "in.safetensors", metadata={"licence": "é"})
    doctor.fix("in.safetensors", "out.safetensors", dtype="half")
    with safetensors.safe_open("out.safetensors", "pt") as file:
        assert file.metadata() == {"licence": "é", "format": "pt"}


def test_an_ignored_rule_is_not_repaired():
    state = {**transposed(), "e": torch.ones(1).expand(3)}
    report = doctor.fix(save(state), "out.pt", ignore="non-contiguous")
    assert (report.ok, report.files[0].suppressed) == (True, 1)
    assert [t.is_contiguous() for t in torch.load("out.pt").values()] == [False, True, True]


def test_a_key_that_the_configuration_ignores_is_not_repaired():
    write("ckpt-doctor.toml", '[per-key-ignores]\n"keep*" = ["non-contiguous"]')
    save({"keep": torch.randn(2, 3).t(), "mend": torch.randn(2, 3).t()})
    report = doctor.fix("in.pt", "out.pt")
    assert [repair.keys for repair in report.files[0].repairs] == [("mend",)]
    assert [t.is_contiguous() for t in torch.load("out.pt").values()] == [False, True]
    assert report.ok


def test_a_dry_run_shows_the_plan_and_the_size_and_writes_nothing(tmp_path):
    planned = doctor.fix(save(transposed()), "out.pt", dry_run=True)
    assert [path.name for path in tmp_path.iterdir()] == ["in.pt"]
    done = doctor.fix("in.pt", "out.pt")
    assert planned.files[0].repairs == done.files[0].repairs
    assert planned.files[0].size_bytes == len(read("out.pt"))
    assert planned.files[0].output is None


def test_a_file_without_checksums_is_said_to_have_none():
    with torch.utils.serialization.config.patch("save.compute_crc32", False):
        report = doctor.inspect(save({"w": torch.randn(4)}))
    assert not report.findings
    assert "without checksums" in notes(report)
