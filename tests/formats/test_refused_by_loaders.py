"""Files whose bytes are all there, and which their own loader still refuses."""

import pickle
import struct
from unittest import mock
from unittest.mock import ANY

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp

import checkpoint_doctor as doctor
from tests.support.files import (
    read,
    records_of,
    save,
    with_pickle,
    write,
    write_safetensors,
    write_zip,
)
from tests.support.judge import finding, problems


def text(name):
    return struct.pack("<Q", len(name)) + name


def gguf_file(tensors=((b"w", (4,), 0, 0),), pairs=()):
    """Tensors are (name, sizes with the fastest first, type, offset). The data is all ones."""
    header = struct.pack("<4sIQQ", b"GGUF", 3, len(tensors), len(pairs))
    header += b"".join(text(key) + value for key, value in pairs)
    for name, sizes, code, offset in tensors:
        header += text(name) + struct.pack(f"<I{len(sizes)}QIQ", len(sizes), *sizes, code, offset)
    return write("in.gguf", header + bytes(-len(header) % 32) + np.ones(64, "f4").tobytes())


def uint32(number):
    return struct.pack("<II", 4, number)


MISPLACED = {"offset": 32, "expected_offset": 0}


@pytest.mark.parametrize(
    ("options", "measured"),
    [
        ({"tensors": [("é".encode() * 32, (4,), 0, 0)]}, {"limit": 63}),
        ({"tensors": [(b"w", (1,) * 5, 0, 0)]}, {"limit": 4}),
        ({"tensors": [(b"w", (3, 0), 0, 0)]}, {}),
        ({"tensors": [(b"w", (16, 2), 8, 0)]}, {}),
        ({"tensors": [(b"w", (4,), 0, 32)]}, MISPLACED),
        ({"tensors": [(b"a", (4,), 0, 32), (b"b", (4,), 0, 0)]}, MISPLACED),
        ({"tensors": [(b"w", (32,), 31, 0)]}, {"codes": [31]}),
        ({"tensors": [(b"\xff", (4,), 0, 0)]}, {"offset_bytes": ANY}),
        ({"pairs": [(b"k", uint32(1))] * 2}, {"fields": ["k"]}),
        ({"pairs": [(b"general.alignment", uint32(24))]}, {"alignment": 24}),
        (
            {"pairs": [(b"general.alignment", struct.pack("<IQ", 10, 32))]},
            {"fields": ["general.alignment"]},
        ),
        ({"pairs": [(b"k", struct.pack("<IIQIQ", 9, 9, 1, 0, 0))]}, {"fields": ["k"]}),
    ],
)
def test_gguf_that_llama_cpp_refuses(options, measured):
    assert finding(doctor.inspect(gguf_file(**options)), "malformed").facts.measured == measured


def test_gguf_at_the_edge_of_what_llama_cpp_takes():
    tensors = [(b"n" * 63, (32, 1, 1, 2), 9, 0), (b"w", (4,), 0, 96)]
    report = doctor.inspect(gguf_file(tensors))
    assert not report.findings
    assert [(t.dtype, t.size_bytes) for t in report.files[0].tensors] == [
        ("Q8_1", 72),
        ("float32", 16),
    ]


def test_gguf_that_only_llama_cpp_minds_can_be_converted():
    assert doctor.fix(gguf_file([(b"w", (1, 1, 1, 1, 2), 0, 0)]), "out.pt").ok
    assert torch.equal(torch.load("out.pt")["w"], torch.ones(2, 1, 1, 1, 1))
    assert not doctor.fix("in.gguf", "out.gguf").ok


@pytest.mark.parametrize(("dtype", "shape"), [("F6_E2M3", [4]), ("F4", [2, 3])])
def test_safetensors_dtypes_that_torch_lacks(dtype, shape):
    path = write_safetensors(
        {"w": {"dtype": dtype, "shape": shape, "data_offsets": [0, 3]}}, b"abc"
    )
    with pytest.raises((safetensors.SafetensorError, RuntimeError)):
        safetensors.torch.load_file(path)
    assert problems(doctor.inspect(path)) == ["other-loader"]


@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize("tag", ["cpt", "cpu:0", "cuda:x"])
def test_a_device_tag_that_torch_does_not_know(tag, legacy):
    with mock.patch("torch.serialization.location_tag", return_value=tag):
        save({"w": torch.ones(2)}, legacy=legacy)
    with pytest.raises(RuntimeError):
        torch.load("in.pt")
    assert problems(doctor.inspect("in.pt")) == ["device-tag"]
    assert doctor.fix("in.pt", "out.pt", map_location="cpu").ok
    assert torch.equal(torch.load("out.pt")["w"], torch.ones(2))


@pytest.mark.parametrize(
    ("record", "content", "mended"),
    [
        ("byteorder", b"", False),
        ("version", b"99\n", False),
        ("version", b"0\n", True),
        (".data/version", b"x", True),
        (".data/serialization_id", b"\xff" * 40, True),
    ],
)
def test_damaged_bookkeeping_in_a_torch_zip(record, content, mended):
    write_zip("in.pt", records_of(save({"w": torch.ones(2)})) | {f"in/{record}": content})
    with pytest.raises((RuntimeError, ValueError)):
        torch.load("in.pt")
    assert not doctor.inspect("in.pt").ok
    if mended:
        assert doctor.fix("in.pt", "out.pt").ok
        assert torch.equal(torch.load("out.pt")["w"], torch.ones(2))


@pytest.mark.parametrize(
    "body",
    [
        b"N(q\x00t",
        b"K\x01)R",
        b"ctorch\nfloat32\n)R",
        b"}]Ns",
        b"ctorch\nSize\nN\x85R",
        b"ctorch\ndevice\nX\x03\0\0\0cpt\x85R",
        b"c_codecs\nencode\nX\x01\0\0\0aX\x01\0\0\0b\x86R",
        b"ctorch._tensor\n_rebuild_from_type_v2\n()ctorch\nTensor\n)}tR",
        b"ccollections\nOrderedDict\n)RK\x01b",
    ],
)
def test_a_pickle_that_misuses_what_torch_allows(body):
    path = with_pickle(b"\x80\x02" + body + b".")
    with pytest.raises((pickle.UnpicklingError, RuntimeError, TypeError, LookupError)):
        torch.load(path)
    assert problems(doctor.inspect(path)) == ["malformed"]


def test_sparse_indices_that_do_not_fit_the_shape():
    save({"w": torch.eye(3)[:2].to_sparse()}, legacy=True)
    write("in.pt", read("in.pt").replace(b"K\x02K\x02\x86", b"K\x01K\x02\x86"))
    with pytest.raises(RuntimeError):
        torch.load("in.pt")
    assert problems(doctor.inspect("in.pt")) == ["malformed"]


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"\x01\x00v", b"\x01\x01v"), (b"False", b"0    "), (b"(2,)", b"[2] "), (b"}  ", b"} \xa0")],
)
def test_an_npy_header_that_numpy_refuses(old, new):
    np.save("in.npy", np.ones(2))
    write("in.npy", read("in.npy").replace(old, new, 1))
    with pytest.raises(ValueError, match=r"version|valid|parse"):
        np.load("in.npy")
    assert problems(doctor.inspect("in.npy")) == ["malformed"]


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"TensorProperties", b"TensorPropertier"),
        (b"_get_layout", b"_get_lay0ut"),
        (b"a.w", b"a.x"),
    ],
)
def test_damaged_distributed_metadata(old, new):
    dcp.save({"a": {"w": torch.ones(2)}}, checkpoint_id="run", no_dist=True)
    write("run/.metadata", read("run/.metadata").replace(old, new))
    with pytest.raises(dcp.CheckpointException):
        dcp.load({"a": {"w": torch.ones(2)}}, checkpoint_id="run", no_dist=True)
    assert problems(doctor.inspect("run")) == ["malformed"]
