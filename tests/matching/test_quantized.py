"""Quantized weights against a plain model."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import checkpoint_doctor as doctor
from checkpoint_doctor.matching.conventions.scaled import COMPANIONS, SCHEMES, SIGNS
from tests.support.files import save, write
from tests.support.judge import assert_same_tensors, notes, problems


def plain(rows=6, columns=8):
    return nn.ModuleDict({"fc": nn.Linear(columns, rows, bias=False)})


def codes(*shape, dtype=torch.int8):
    return torch.randint(-100, 100, shape).float().to(dtype)


def assert_dequantized(spec, state, expected):
    model = spec(plain(*expected.shape))
    assert problems(doctor.fix(save(state), "safe.pt", model=model)) == ["ignored-scales"]
    assert doctor.fix("in.pt", "out.pt", model=model, unsafe=True).ok
    torch.testing.assert_close(dict(torch.load("out.pt")), {"fc.weight": expected})


def assert_left_alone(spec, state, model):
    report = doctor.fix(save(state), "out.pt", model=spec(model), unsafe=True)
    assert problems(report) == ["ignored-scales"]
    assert_same_tensors(state, torch.load("out.pt"))


@pytest.mark.parametrize("scheme", SCHEMES, ids=lambda scheme: scheme.source)
def test_each_librarys_names(spec, scheme):
    weight, scale = codes(6, 8), torch.rand(6)
    state = {f"fc.{scheme.codes}": weight, f"fc.{scheme.scales}": scale}
    state = {key.format("weight"): value for key, value in state.items()}
    state |= {f"fc.{row.example}": torch.zeros(()) for row in COMPANIONS}
    assert_dequantized(spec, state, weight * scale[:, None] / (127 if scheme.is_maximum else 1))


@pytest.mark.parametrize("dtype", [torch.int8, torch.float8_e4m3fn, torch.float8_e5m2])
@pytest.mark.parametrize(
    ("shape", "block"),
    [
        ((6, 8), (6, 8)),
        ((6, 8), (1, 8)),
        ((6, 8), (6, 1)),
        ((6, 24), (1, 12)),
        ((192, 300), (128, 128)),
    ],
)
def test_scales_for_a_tensor_a_channel_or_a_block(spec, dtype, shape, block):
    weight = codes(*shape, dtype=dtype)
    scale = torch.rand([-(-size // step) for size, step in zip(shape, block, strict=True)])
    expected = weight.float() * torch.kron(scale, torch.ones(block))[: shape[0], : shape[1]]
    assert_dequantized(spec, {"fc.weight": weight, "fc.weight_scale": scale}, expected)


def test_zero_points_are_torchs(spec):
    scale, zero = torch.rand(6) / 50 + 0.01, torch.randint(100, 150, (6,))
    weight = torch.quantize_per_channel(torch.randn(6, 8), scale, zero, 0, torch.quint8)
    state = {"fc.weight": weight.int_repr(), "fc.weight_scale": scale, "fc.weight_zero_point": zero}
    assert_dequantized(spec, state, weight.dequantize())


def test_quantized_and_renamed(spec):
    weight = codes(6, 8)
    assert_dequantized(spec, {"old.weight": weight, "old.scale": torch.tensor(0.5)}, weight / 2)


@pytest.mark.parametrize("row", list(SIGNS), ids=lambda row: row.example)
def test_packed_weights_are_never_guessed_or_dropped(spec, row):
    assert_left_alone(spec, {"fc.packed": codes(6, 4), f"fc.{row.example}": torch.ones(1)}, plain())


def test_a_second_scale_of_unknown_meaning_stops_the_repair(spec):
    scales = {"fc.weight_scale": torch.ones(()), "fc.weight_scale_2": torch.ones(())}
    assert_left_alone(spec, {"fc.weight": codes(6, 8), **scales}, plain())


def four_bits(shape, **options):
    functional = pytest.importorskip("bitsandbytes.functional")
    packed, settings = functional.quantize_4bit(torch.randn(shape), **options)
    parts = {f"fc.weight.{name}": part for name, part in settings.as_dict(packed=True).items()}
    return {"fc.weight": packed, **parts}, functional.dequantize_4bit(packed, settings)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((8, 64), {"quant_type": "nf4"}),
        ((7, 33), {"quant_type": "fp4"}),
        ((300, 128), {"quant_type": "nf4", "compress_statistics": True}),
        ((8, 128), {"quant_type": "nf4", "blocksize": 128, "quant_storage": torch.bfloat16}),
    ],
)
def test_four_bits_are_what_bitsandbytes_makes_of_them(spec, shape, options):
    assert_dequantized(spec, *four_bits(shape, **options))


def test_four_bits_without_their_scales_are_left_alone(spec):
    state, _ = four_bits((8, 64))
    del state["fc.weight.absmax"]
    assert_left_alone(spec, state, plain(8, 64))


@pytest.mark.parametrize("layout", [torch.tensor(1, dtype=torch.uint8), "col_turing"], ids=str)
def test_codes_in_a_gpus_tiles_are_left_alone(spec, layout):
    state = {"fc.weight": codes(6, 8), "fc.SCB": torch.rand(6), "fc.weight_format": layout}
    report = doctor.fix(save(state), "out.pt", model=spec(plain()), unsafe=True)
    assert "ignored-scales" in problems(report)
    assert torch.equal(torch.load("out.pt")["fc.weight"], state["fc.weight"])


@pytest.mark.parametrize(
    ("stated", "block"),
    [
        ({"weight_block_size": [1, 96]}, 96),
        ({"weight_block_size": [1, 128]}, 128),
        ({"config_groups": {"a": {"weights": {"group_size": 100}}}}, 100),
        ({"group_size": 32}, None),
        ({}, None),
    ],
)
def test_the_config_tells_a_block_size_that_the_shapes_do_not(spec, stated, block):
    state = {"fc.weight": codes(4, 192), "fc.weight_scale": torch.rand(4, 2)}
    write("m/config.json", json.dumps({"model_type": "mine", "quantization_config": stated}))
    save_file(state, "m/model.safetensors", {"format": "pt"})
    report = doctor.fix("m", "out.safetensors", model=spec(plain(4, 192)), unsafe=True)
    assert ("ignored-scales" in problems(report)) == (block is None)
    expected = state["fc.weight"]
    if block:
        expected = expected * state["fc.weight_scale"].repeat_interleave(block, 1)[:, :192]
    torch.testing.assert_close(load_file("out.safetensors")["fc.weight"], expected)


@pytest.mark.parametrize("dtype", [torch.int8, torch.float8_e4m3fn])
@pytest.mark.parametrize("scheme", SCHEMES, ids=lambda scheme: scheme.source)
def test_a_cast_leaves_codes_and_their_scales(scheme, dtype):
    state = {f"fc.{scheme.codes}": codes(6, 8, dtype=dtype), f"fc.{scheme.scales}": torch.rand(6)}
    state = {key.format("weight"): value for key, value in state.items()}
    others = {"fc.bias": torch.rand(6), "norm.scale": torch.rand(6), "norm.weight": torch.rand(6)}
    assert "not cast" in notes(doctor.fix(save(state | others), "out.pt", dtype="bfloat16"))
    cast = {key: tensor.bfloat16() for key, tensor in others.items()}
    assert_same_tensors(state | cast, torch.load("out.pt"))


def test_a_cast_leaves_four_bits_that_are_stored_as_floats():
    state, _ = four_bits((8, 128), quant_type="nf4", quant_storage=torch.bfloat16)
    doctor.fix(save(state), "out.pt", dtype="float16", ignore="non-finite")
    assert_same_tensors(state, torch.load("out.pt"))
