"""safetensors, NumPy, TorchSharp and GGUF, and conversions to and from them."""

import os

import gguf
import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

import checkpoint_doctor as doctor
from checkpoint_doctor.formats.gguf import BLOCKS
from tests.support.files import RunsCommand, read, save, write, write_safetensors
from tests.support.judge import assert_same_tensors, bits, finding, notes, problems, tied
from tests.support.models import Tagger
from tests.support.strategies import DTYPES, names, tensors


def state_dicts(dtypes):
    return st.dictionaries(names, tensors(dtypes), min_size=1, max_size=4)


@given(state=state_dicts([dtype for dtype in DTYPES if dtype is not torch.complex128]))
def test_any_state_dict_goes_to_safetensors_and_back(state):
    doctor.fix(save(state), "out.safetensors", force=True)
    assert_same_tensors(state, safetensors.torch.load_file("out.safetensors"))
    doctor.fix("out.safetensors", "back.pt", force=True)
    assert_same_tensors(state, torch.load("back.pt"))
    assert doctor.diff("in.pt", "out.safetensors").equal


@given(state=state_dicts([d for d in DTYPES if "float8" not in str(d) and d is not torch.bfloat16]))
def test_any_state_dict_goes_to_npz(state):
    doctor.fix(save(state), "out.npz", force=True)
    with np.load("out.npz") as arrays:
        assert_same_tensors(state, {key: torch.from_numpy(arrays[key]) for key in arrays})


def test_four_bit_floats_keep_their_shape_in_safetensors():
    packed = torch.arange(6, dtype=torch.uint8).view(2, 3).view(torch.float4_e2m1fn_x2)
    doctor.fix(save({"w": packed}, "in.safetensors"), "out.pt")
    doctor.fix("out.pt", "back.safetensors")
    for path in ("out.pt", "back.safetensors"):
        assert_same_tensors({"w": packed}, torch.load(path))


def test_ties_keep_every_key_in_safetensors_and_come_back_from_save_model():
    model = Tagger(tie=True)
    report = doctor.fix(save(model.state_dict()), "out.safetensors")
    assert "`_metadata`" in notes(report)
    assert_same_tensors(model.state_dict(), safetensors.torch.load_file("out.safetensors"))

    safetensors.torch.save_model(model, "in.safetensors")
    doctor.fix("in.safetensors", "out.pt")
    back = torch.load("out.pt")
    assert tied(back["embed.weight"], back["out.weight"])


@pytest.mark.parametrize(
    ("state", "out", "message"),
    [
        ({"w": torch.ones(1), "epoch": 3}, "o.safetensors", "cannot hold epoch.*--extract"),
        ({"w": torch.ones(1).cdouble()}, "o.safetensors", "w is complex128"),
        ({"w": torch.ones(1).bfloat16()}, "o.npz", "w is bfloat16"),
        ({"w": torch.eye(2).to_sparse()}, "o.safetensors", "w is a sparse tensor"),
        ({"../w": torch.ones(1)}, "o.npz", "cannot hold the name"),
        ({"\udcff": torch.ones(1)}, "o.safetensors", "cannot hold the name"),
        ({}, "o.npz", "no tensor is left"),
        ({"__metadata__": torch.ones(1)}, "o.safetensors", "cannot hold the name"),
    ],
)
def test_a_conversion_that_would_lose_something_is_refused(state, out, message):
    with pytest.raises(doctor.DoctorError, match=message):
        doctor.fix(save(state), out)
    assert os.listdir() == ["in.pt"]


def _entry(begin, end, shape=(2,), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


@pytest.mark.parametrize(
    ("header", "keys", "measured"),
    [
        ({"a": _entry(0, 12, [3]), "b": _entry(8, 16)}, "ab", {"offsets": (8, 16)}),
        ({"a": _entry(0, 8), "b": _entry(12, 16, [1])}, "", {"offsets": (8, 12)}),
        ({"a": _entry(0, 8)}, "", {"offsets": (8, 16)}),
        ({"a": _entry(0, 16)}, "a", {"expected_bytes": 8, "found_bytes": 16}),
        ({"a": _entry(0, 16, dtype="F31")}, "a", {"key": "a"}),
        ({"a": _entry(0, 16, [-4])}, "a", {"key": "a"}),
        ({"a": _entry(0, 16, [2**62, 2**62])}, "a", {"expected_bytes": 2**126}),
        ({"a": _entry(0, 16, [4]), "__metadata__": {"n": 1}}, "", {}),
        (b'{"a": {"data_offsets": ?', "", {"offset_bytes": 31}),
        (b'{"\xff": 1}', "", {"offset_bytes": 10}),
    ],
)
def test_a_broken_safetensors_header_is_described(header, keys, measured):
    path = write_safetensors(header, b"\1" * 16)
    with pytest.raises(safetensors.SafetensorError):
        safetensors.torch.load_file(path)
    found = finding(doctor.inspect(path), "malformed")
    assert set(found.keys) == set(keys)
    assert found.facts.measured.items() >= measured.items()


@pytest.mark.parametrize("write_npz", [np.savez, np.savez_compressed])
def test_numpy_arrays_of_any_order_and_kind_are_repaired(write_npz):
    arrays = {
        "fortran": np.asfortranarray(np.random.default_rng(0).random((300, 400))),
        "big": np.arange(6, dtype=">i4").reshape(2, 3),
        "words": np.array(["a", "bcé"]),
        "records": np.array([(1, 2.5)], dtype="i2,f8"),
        "w:0": np.float16(3),
    }
    write_npz("in.npz", **arrays)
    assert problems(doctor.inspect("in.npz")) == ["non-contiguous", "byte-order"]
    assert doctor.fix("in.npz", "out.npz").ok
    with np.load("out.npz") as repaired:
        assert list(repaired) == list(arrays)
        for key, array in arrays.items():
            assert np.array_equal(repaired[key], array)
            assert repaired[key].flags.c_contiguous
            assert repaired[key].dtype.isnative


def test_a_lone_array_is_repaired_and_converted():
    array = np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3))
    np.save("in.npy", array)
    assert doctor.fix("in.npy", "out.npy").ok
    assert doctor.fix("in.npy", "out.pt").ok
    assert torch.from_numpy(np.load("out.npy")).tolist() == array.tolist()
    assert torch.load("out.pt").tolist() == array.tolist()
    assert doctor.fix("in.npy", "extracted", extract=True).ok
    assert torch.load("extracted")["tensor"].tolist() == array.tolist()


def test_an_object_array_is_never_unpickled():
    np.savez("in.npz", w=np.ones((2, 3)).T, objects=np.array([RunsCommand()]))
    assert "system" in finding(doctor.fix("in.npz", "out.npz"), "needs-unsafe-load").facts.names[0]
    assert not os.path.exists("ran")


def test_torchsharp_files_follow_its_layout():
    """The format's own library needs .NET, so the bytes are spelt out."""
    weight, steps = torch.randn(2, 200).t(), torch.tensor(7)
    module = b"\2" + b"\x09fc.weight\6\2\xc8\1\2" + bits(weight) + b"\1n\4\0" + bits(steps)
    assert doctor.fix(save({"fc.weight": weight, "n": steps}), "out.dat", to="torchsharp").ok
    assert read("out.dat") == module

    assert doctor.fix("out.dat", "back.pt").ok
    assert_same_tensors({"fc.weight": weight, "n": steps}, torch.load("back.pt"))
    doctor.fix(write("lone.dat", b"\6\2\xc8\1\2" + bits(weight)), "lone.pt")
    assert torch.equal(torch.load("lone.pt"), weight)
    assert problems(doctor.inspect(write("cut.dat", module[:500]))) == ["truncated"]


def write_gguf(path, plain, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_token_list(["a", "b"])
    writer.add_tensor("plain", plain)
    kind = gguf.GGMLQuantizationType.Q8_0
    writer.add_tensor("blocks", gguf.quantize(np.ones((3, 64), "f4"), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_gguf_is_listed_and_checked():
    report = doctor.inspect(write_gguf("in.gguf", np.ones((2, 5), "f2")))
    assert not report.findings
    assert report.files[0].metadata["general.architecture"] == "llama"
    assert [(t.key, t.dtype, t.shape, t.size_bytes) for t in report.files[0].tensors] == [
        ("plain", "float16", (2, 5), 20),
        ("blocks", "Q8_0", (3, 64), 204),
    ]
    cut = doctor.inspect(write("cut.gguf", read("in.gguf")[:-100]))
    assert finding(cut, "truncated").keys == ("blocks",)
    assert problems(doctor.inspect(write_gguf("nan.gguf", np.full(2, np.nan)))) == ["non-finite"]


def test_a_big_endian_gguf_is_read():
    write_gguf("in.gguf", np.arange(6, dtype="f4"), endianess=gguf.GGUFEndian.BIG)
    assert doctor.inspect("in.gguf").ok
    assert doctor.fix("in.gguf", "out.pt", drop="blocks").ok
    assert torch.equal(torch.load("out.pt")["plain"], torch.arange(6.0))


def test_a_part_of_a_split_gguf_says_so():
    write_gguf("in.gguf", np.ones(8, "f4"), split_max_tensors=1)
    assert "one of 2 parts" in notes(doctor.inspect("in-00001-of-00002.gguf"))


def test_our_gguf_block_sizes_are_the_librarys():
    for code, (name, *sizes) in BLOCKS.items():
        kind = gguf.GGMLQuantizationType(code)
        # The package still counts two float32 in this block, where llama.cpp has two float16.
        theirs = (32, 36) if name == "Q8_1" else gguf.GGML_QUANT_SIZES[kind]
        assert (name, *sizes) == (kind.name, *theirs)


def test_the_conjugate_and_negative_bits_reach_safetensors_as_values():
    state = {"c": torch.randn(3).cfloat().add(1j).conj(), "n": torch._neg_view(torch.randn(3))}
    doctor.fix(save(state), "out.safetensors")
    assert_same_tensors(state, safetensors.torch.load_file("out.safetensors"))


@pytest.mark.parametrize("out", ["o.gguf", "o.pt2", "o.npy"])
def test_a_torch_file_is_not_written_under_another_formats_suffix(out):
    with pytest.raises(doctor.DoctorError, match=out[2:]):
        doctor.fix(save({"w": torch.ones(1)}), out)
