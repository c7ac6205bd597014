"""All that torch.save writes, and has written."""

import io
import pickle
import re
import struct
import tarfile

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing._internal.two_tensor import TwoTensor

import checkpoint_doctor as doctor
from checkpoint_doctor.core.dtypes import DTYPES
from checkpoint_doctor.files.sink import Sink
from checkpoint_doctor.formats.zips.write import literal, zip_blueprint
from checkpoint_doctor.output.execute import execute
from checkpoint_doctor.values.devices import engine_for
from tests.support.files import read, records_of, save, transposed, write, write_zip
from tests.support.judge import assert_same, assert_same_tensors, bits, finding, notes, problems


def test_our_zip_is_torchs_byte_for_byte():

    save({"a": torch.randn(37), "none": torch.empty(0), "b": torch.arange(5)})
    records = {name: literal(data) for name, data in records_of("in.pt").items()}
    with Sink("ours.pt") as sink:
        execute(zip_blueprint(records), sink, {}, engine_for(), lambda _: None)
    assert read("ours.pt") == read("in.pt")


def _can_be_saved(name):
    return hasattr(torch, name) and not re.fullmatch(r"q.*|u?int[1-7]", name)


@pytest.mark.parametrize("name", filter(_can_be_saved, DTYPES))
def test_every_dtype_is_listed_and_made_contiguous(name):
    dtype = getattr(torch, name)
    data = torch.randint(2, (2, 3, dtype.itemsize), dtype=torch.uint8)
    report = doctor.fix(save({"w": data.view(dtype)[..., 0].t()}), "out.pt")
    repaired = torch.load("out.pt")["w"]
    assert (report.files[0].tensors[0].dtype, repaired.dtype) == (name, dtype)
    assert torch.equal(repaired.view(torch.uint8).flatten(), data.transpose(0, 1).flatten())


class Tagged(torch.Tensor):
    pass


def _with_attribute():
    tensor = torch.randn(3, 2).t().as_subclass(Tagged)
    tensor.unit = "metres"
    return tensor


def _per_channel():
    scales, zeros = torch.tensor([0.1, 0.2]), torch.tensor([0, 1])
    return torch.quantize_per_channel(torch.randn(2, 3), scales, zeros, 0, torch.qint8)


def _pieces(layout):
    return torch.nested.nested_tensor([torch.randn(2, 3), torch.randn(4, 3)], layout=layout)


# name: (how to make it, its form, how to get its numbers)
SPECIAL = {
    "coo": (lambda: torch.eye(3).to_sparse(), "sparse", torch.Tensor.to_dense),
    "csr": (lambda: torch.eye(3).to_sparse_csr(), "sparse", torch.Tensor.to_dense),
    "bsc": (lambda: torch.eye(4).to_sparse_bsc((2, 2)), "sparse", torch.Tensor.to_dense),
    "per tensor": (
        lambda: torch.quantize_per_tensor(torch.randn(2, 3), 0.1, 2, torch.quint8).t(),
        "quantized",
        torch.dequantize,
    ),
    "four bits": (
        lambda: torch.quantize_per_tensor(torch.randn(2, 8), 0.1, 2, torch.quint4x2),
        "quantized",
        torch.dequantize,
    ),
    "per channel": (_per_channel, "quantized", torch.dequantize),
    "nested": (lambda: _pieces(torch.strided), "nested", lambda t: torch.cat(t.unbind())),
    "jagged": (lambda: _pieces(torch.jagged), "nested", lambda t: t.values()),
    "subclass": (_with_attribute, "dense", lambda t: torch.Tensor(t) * len(t.unit)),
    "wrapper": (lambda: TwoTensor(torch.randn(2), torch.randn(2)), "wrapper", lambda t: t.a - t.b),
}


@pytest.mark.parametrize("name", SPECIAL)
def test_special_tensors_are_listed_and_carried_through(name):
    make, form, numbers = SPECIAL[name]
    state = {"special": make(), **transposed()}
    report = doctor.fix(save(state), "out.pt")
    assert [(t.key, t.form) for t in report.files[0].tensors][:2] == [
        ("special", form),
        ("w", "dense"),
    ]
    assert set(problems(report)) <= {"needs-unsafe-load"}
    repaired = torch.load("out.pt", weights_only=False)
    assert repaired["w"].is_contiguous()
    assert type(repaired["special"]) is type(state["special"])
    assert torch.equal(numbers(repaired["special"]), numbers(state["special"]))
    assert doctor.diff("in.pt", "out.pt", ignore_layout=True).equal


def test_a_quantized_model_fits_itself_and_survives_extraction(spec):
    def build():
        return torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(4, 3)))

    original, model, batch = build(), build(), torch.randn(2, 4)
    save({"epoch": 1, "model": original.state_dict()})
    assert doctor.fix("in.pt", "out.pt", model=spec(model), extract=True).ok
    model.load_state_dict(torch.load("out.pt"))
    assert torch.equal(model(batch), original(batch))


def test_numpy_arrays_are_kept_and_said_to_be_unexamined():
    report = doctor.fix(save({"array": np.arange(5000.0), **transposed()}), "out.pt")
    assert "NumPy arrays" in notes(report)
    assert np.array_equal(torch.load("out.pt", weights_only=False)["array"], np.arange(5000.0))


@pytest.mark.parametrize("protocol", range(1, 6))
@pytest.mark.parametrize("legacy", [False, True])
def test_we_know_which_protocols_a_default_load_refuses(protocol, legacy):
    save({"w": torch.randn(2)}, legacy=legacy, pickle_protocol=protocol)
    try:
        torch.load("in.pt")
        expected = []
    except pickle.UnpicklingError:
        expected = ["needs-unsafe-load"]
    assert problems(doctor.inspect("in.pt")) == expected


@pytest.mark.parametrize("protocol", [0, 2, 4, 5])
def test_tensors_in_a_plain_pickle_are_converted(protocol):
    state = {"w": torch.randn(40, 50).t(), "n": torch.arange(3), "epoch": 2}
    report = doctor.fix(write("in.pkl", pickle.dumps(state, protocol)), "out.pt")
    assert (doctor.inspect("in.pkl").files[0].format, report.ok) == ("pickle", True)
    assert_same(state, torch.load("out.pt"))


def test_big_endian_files_are_read_and_converted():
    state = {"w": torch.randn(3, 2).t(), "n": torch.arange(4), "z": torch.randn(2).cfloat()}
    records = records_of(save(state))
    for key, code in enumerate(("f4", "i8", "f4")):
        records[f"in/data/{key}"] = (
            np.frombuffer(records[f"in/data/{key}"], code).byteswap().tobytes()
        )
    del records["in/.format_version"]
    write_zip("big.pt", records | {"in/byteorder": "big"})
    assert_same(state, torch.load("big.pt"))
    assert finding(doctor.inspect("big.pt"), "byte-order").severity == "info"
    assert not doctor.fix("big.pt", "out.pt").findings
    assert_same(state, torch.load("out.pt"))


def _string(text):
    return pickle.SHORT_BINSTRING + bytes([len(text)]) + text


def test_a_python_2_file_with_a_storage_view():
    """Byte strings, long sizes, an OrderedDict made from pairs, and a window of a storage."""
    window = b"(" + _string(b"1") + b"K\x02K\x06t"
    storage = b"(" + _string(b"storage") + b"ctorch\nFloatStorage\n" + _string(b"0")
    storage += _string(b"cpu") + b"\x8a\x01\x08" + window + b"tQ"
    tensor = b"ctorch._utils\n_rebuild_tensor\n(" + storage + b"K\0K\x03K\x02\x86K\x01K\x03\x86tR"
    body = (
        b"\x80\x02ccollections\nOrderedDict\n]](" + _string("clé".encode()) + tensor + b"ea\x85R."
    )
    head = (torch.serialization.MAGIC_NUMBER, torch.serialization.PROTOCOL_VERSION, {})
    opening = b"".join(pickle.dumps(part, 2) for part in head)
    data = struct.pack("<q", 8) + bits(torch.arange(8.0))
    write("in.pt", opening + body + pickle.dumps(["0"], 2) + data)

    expected = torch.load("in.pt", weights_only=False)
    assert expected["clé"].tolist() == [[2, 5], [3, 6], [4, 7]]
    assert finding(doctor.inspect("in.pt"), "non-contiguous").keys == ("clé",)
    for target in (None, "torch"):
        assert doctor.fix("in.pt", "out.pt", to=target, force=True).ok
        assert_same(expected, torch.load("out.pt"))


def test_a_legacy_module_with_its_class_source_is_extracted():
    model = nn.Linear(2, 3)
    assert problems(doctor.inspect(save(model, legacy=True))) == ["needs-unsafe-load"]
    assert doctor.fix("in.pt", "out.pt", extract=True).ok
    assert_same_tensors(model.state_dict(), torch.load("out.pt"))


def test_the_old_tar_format_is_converted():
    def pickles(*values):
        return b"".join(pickle.dumps(value, 2) for value in values)

    members = {
        "sys_info": pickles({}),
        "pickle": b"\x80\x02}X\x01\0\0\0wX\x01\0\0\0009Qs.",
        "tensors": pickles(1, (9, 5, torch.FloatTensor)) + struct.pack("<6q", 2, 3, 2, 1, 3, 0),
        "storages": pickles(1, (5, "cpu", torch.FloatStorage))
        + struct.pack("<q", 6)
        + bits(torch.arange(6.0))
        + pickles([]),
    }
    with tarfile.open("in.pth", "w") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    expected = torch.load("in.pth", weights_only=False)
    assert doctor.inspect("in.pth").files[0].format == "torch-tar"
    assert doctor.fix("in.pth", "out.pt").ok
    assert_same(expected, torch.load("out.pt"))
