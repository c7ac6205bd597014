"""Archives that hold code as well as weights: TorchScript, LibTorch and .pt2."""

import json

import pytest
import torch
from torch import nn

import checkpoint_doctor as doctor
from tests.support.files import flip_bit, offset_of, save, saved_bytes, write_zip
from tests.support.judge import assert_same_tensors, bits, finding, problems, tied


class Scripted(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.BatchNorm1d(4))
        self.body[0].weight = nn.Parameter(torch.randn(3, 4).t())
        self.register_buffer("shift", torch.randn(1).expand(4))
        flat = torch.randn(4)
        self.register_buffer("whole", flat)
        self.register_buffer("tail", flat[2:])
        self.gain = torch.randn(4)
        self.sizes = {"a": [1, 2]}

    def forward(self, x):
        return self.body(x) * self.gain + self.shift * self.sizes["a"][1]


@pytest.mark.parametrize("traced", [False, True])
def test_torchscript_is_repaired_in_its_own_format_and_still_runs(traced):
    model, batch = Scripted().eval(), torch.randn(2, 3)
    (torch.jit.trace(model, batch) if traced else torch.jit.script(model)).save("in.pt")
    report = doctor.inspect("in.pt")
    assert problems(report) == ["expanded", "non-contiguous"]
    assert "torch.jit.load" in finding(report, "other-loader").facts.loader

    assert doctor.fix("in.pt", "out.pt").ok
    repaired = torch.jit.load("out.pt")
    assert all(tensor.is_contiguous() for tensor in repaired.state_dict().values())
    assert repaired.tail.data_ptr() == repaired.whole[2:].data_ptr()
    torch.testing.assert_close(repaired(batch), model(batch))

    assert not doctor.fix("in.pt", "weights.pt", extract=True).findings
    assert_same_tensors(model.state_dict(), torch.load("weights.pt"))


def test_a_state_dict_becomes_a_libtorch_module():
    model = nn.Sequential(nn.Linear(3, 3), nn.ReLU(), nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Tanh())
    model[2].weight = model[0].weight
    assert doctor.fix(save(model.state_dict()), "out.pt", to="libtorch").ok
    module = torch.jit.load("out.pt")
    state = module.state_dict()
    assert_same_tensors(model.state_dict(), state)
    assert tied(state["0.weight"], state["2.weight"])
    # Module::load asks for every child, even one without tensors.
    assert sorted(dict(module.named_children())) == list("01234")


def test_what_libtorchs_pickle_save_writes_is_repaired():
    @torch.jit.script
    def pickle_save(values: dict[str, torch.Tensor]):
        torch.save(values, "in.pt")

    state = {"w": torch.randn(3, 2).t()}
    pickle_save(state)
    report = doctor.fix("in.pt", "out.pt")
    assert (report.files[0].format, report.ok) == ("libtorch-pickle", True)
    assert_same_tensors(state, torch.load("out.pt", weights_only=False))


def test_weights_are_extracted_from_an_archive_of_early_2019():
    weight = torch.randn(2, 3)
    tensor = {"dims": ["3", "2"], "strides": ["1", "3"], "dataType": "FLOAT"}
    layer = {"name": "fc", "parameters": [{"name": "weight", "tensorId": "0"}]}
    model = {
        "mainModule": {"submodules": [layer]},
        "tensors": [tensor | {"data": {"key": "tensors/0"}}],
    }
    records = {"version": "1\n", "tensors/0": bits(weight), "model.json": json.dumps(model)}
    write_zip("in.pt", {f"net/{name}": data for name, data in records.items()})
    assert doctor.fix("in.pt", "out.pt", extract=True).ok
    assert_same_tensors({"fc.weight": weight.t()}, torch.load("out.pt"))


def test_a_program_exported_by_torch_2_6_is_read():
    state = nn.Linear(2, 3).state_dict()
    records = {
        "serialized_exported_program.json": "{}",
        "serialized_state_dict.pt": saved_bytes(state),
        "serialized_constants.pt": saved_bytes({}),
        "serialized_example_inputs.pt": saved_bytes(((torch.ones(2),), {})),
        "version": "8.2",
    }
    assert doctor.inspect(write_zip("in.pt2", records)).ok
    assert doctor.fix("in.pt2", "out.pt", extract=True).ok
    assert_same_tensors(state, torch.load("out.pt"))


def test_an_exported_program_is_listed_and_checked():
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)).eval()
    torch.export.save(torch.export.export(model, (torch.randn(2, 3),)), "in.pt2")
    report = doctor.inspect("in.pt2")
    assert (report.files[0].format, report.ok) == ("pt2", True)
    assert doctor.fix("in.pt2", "out.pt", extract=True).ok
    assert_same_tensors(model.state_dict(), torch.load("out.pt"))

    flip_bit("in.pt2", offset_of("in.pt2", model[0].weight.detach()))
    assert finding(doctor.inspect("in.pt2"), "checksum-mismatch").keys == ("0.weight",)
