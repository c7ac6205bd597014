"""Each engine is held to torch's own result, and so to the other engines, bit for bit."""

import zlib

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import checkpoint_doctor as doctor
from checkpoint_doctor.core.dtypes import dtype_named
from checkpoint_doctor.core.source import MemoryBytes
from checkpoint_doctor.formats.detect import read_file
from checkpoint_doctor.values import gather
from checkpoint_doctor.values.devices import engine_for
from checkpoint_doctor.values.operations import cast
from checkpoint_doctor.values.produce import produce
from checkpoint_doctor.values.scan import scan, summary_of
from tests.support.files import read, save, saved_bytes
from tests.support.judge import bits
from tests.support.strategies import DTYPES, random_bits, tensors

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
# `cpu` is the NumPy engine, and `cpu:0` the torch engine.
TORCH_DEVICES = ["cpu:0", pytest.param("cuda", marks=needs_cuda)]
every_engine = pytest.mark.parametrize("device", ["cpu", *TORCH_DEVICES])
FLOATS = [dtype for dtype in DTYPES if dtype.is_floating_point]


def index_of(tensor):
    return read_file(MemoryBytes(saved_bytes(tensor)))


def produced(tensor, device, dtype=None):
    view = index_of(tensor).tensors[0].view
    target = dtype_named(str(dtype or tensor.dtype))
    out = bytearray(view.numel * target.size_bytes)

    def put(offset, data):
        out[offset : offset + len(data)] = data

    assert produce(cast.build(view, dtype=target.name), put, engine_for(device)) == zlib.crc32(out)
    return bytes(out)


@every_engine
@pytest.mark.parametrize("block_bytes", [64, 1 << 20])
@given(tensor=tensors(largest=7))
def test_any_view_is_gathered(device, block_bytes, tensor):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("STAGING_BYTES", "PERMUTED_SLAB_BYTES", "PLAIN_SLAB_BYTES"):
            patch.setattr(gather, name, block_bytes)
        assert produced(tensor, device) == bits(tensor)


@every_engine
@pytest.mark.parametrize("slab_bytes", [1 << 14, 1 << 24])
@pytest.mark.parametrize(
    "make",
    [
        lambda flat: flat[: 700 * 300].view(700, 300).t(),
        lambda flat: flat[: 3 * 70 * 330].view(3, 70, 330).permute(2, 0, 1),
        lambda flat: flat.view(20, 15_000)[:, 5:40].t(),
        lambda flat: flat[:90].expand(500, 90).t(),
    ],
)
def test_views_larger_than_a_tile_are_gathered(device, slab_bytes, make, monkeypatch):
    monkeypatch.setattr(gather, "PERMUTED_SLAB_BYTES", slab_bytes)
    tensor = make(random_bits(300_000, torch.bfloat16))
    assert produced(tensor, device) == bits(tensor)


@every_engine
@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64, torch.int16])
def test_the_negative_bit_is_resolved(device, dtype):
    tensor = torch._neg_view(torch.arange(1, 13).to(dtype).view(3, 4).t())
    found = torch.frombuffer(bytearray(produced(tensor, device)), dtype=dtype)
    assert torch.equal(found.view(4, 3), tensor)


@every_engine
@pytest.mark.parametrize("source", FLOATS, ids=str)
def test_casts_round_as_torch_rounds(device, source):
    every_16_bits = torch.arange(1 << 16).to(torch.int16).view(torch.uint8).view(source)
    tensor = torch.cat([every_16_bits, random_bits(5000, source), torch.randn(5000).to(source)])
    for target in FLOATS:
        data = produced(tensor, device, target)
        found, expected = torch.frombuffer(bytearray(data), dtype=target), tensor.to(target)
        if target is torch.float8_e4m3fn and torch.tensor(1e4).to(target).double().isnan():
            # torch 2.11 overflows to NaN, where 2.13 saturates.
            expected = tensor.double().clamp(-448, 448).to(target)
        numbers = ~expected.double().isnan()
        assert torch.equal(~found.double().isnan(), numbers), target
        assert bits(found.double()[numbers]) == bits(expected.double()[numbers]), target
        assert data == produced(tensor, "cpu", target), target


@every_engine
@given(
    tensor=tensors([*FLOATS, torch.complex64]),
    fill=st.sampled_from([None, None, 0.0, 1.0, -1.0, float("inf")]),
)
def test_the_scan_sees_what_torch_sees(device, tensor, fill):
    if fill is not None:
        count = tensor.untyped_storage().nbytes() // tensor.itemsize
        base = torch.full((count,), fill).to(tensor.dtype)
        tensor = base.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    checkpoint = index_of(tensor)
    result = scan(checkpoint.storages, checkpoint.tensors, engine_for(device))
    summary = summary_of(checkpoint.tensors[0], result)
    assert not result.damaged()
    if not tensor.numel():
        assert summary is None
        return
    numbers = (
        torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
    ).double()
    assert summary.finite == numbers.isfinite().all()
    assert bool(summary.nans) == numbers.isnan().any()
    assert summary.all_zero == (numbers == 0).all()


@pytest.mark.parametrize("device", TORCH_DEVICES)
def test_fix_writes_the_same_file_on_any_device(device):
    state = {"t": torch.randn(600, 500).t(), "e": torch.randn(9).expand(7, 9), "n": torch.arange(5)}
    doctor.fix(save(state), "numpy.pt", dtype="bfloat16")
    doctor.fix("in.pt", "torch.pt", dtype="bfloat16", device=device)
    assert read("torch.pt") == read("numpy.pt")


@pytest.mark.parametrize("device", ["cuda:99", "meta", "abacus"])
def test_a_missing_device_is_no_silent_fallback(cli, device, tmp_path):
    result = cli("fix", "--in", save({"w": torch.ones(2)}), "--out", "out.pt", "--device", device)
    assert result.status == 2
    assert f"--device {device} is not available" in result.said
    assert not (tmp_path / "out.pt").exists()
