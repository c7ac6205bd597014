"""Every operation gives torch's values: in any box, on any engine, and by its definition."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import interpolate

from checkpoint_doctor.values import expression, gather
from checkpoint_doctor.values.computed import operand_of, stored
from checkpoint_doctor.values.devices import engine_for
from checkpoint_doctor.values.operations.registry import OPERATIONS
from checkpoint_doctor.values.produce import produce
from tests.values.test_engines import every_engine, index_of


def leaf(tensor):
    return index_of(tensor).tensors[0].view


def noise(draw, shape, dtype=torch.float32):
    dice = torch.Generator().manual_seed(draw(st.integers(0, 99)))
    order = draw(st.permutations(range(len(shape))))
    laid_out = torch.randn([shape[axis] for axis in order], generator=dice).to(dtype)
    return laid_out.permute(tuple(np.argsort(order).tolist()))


def any_axis(draw, tensor):
    return draw(st.integers(0, tensor.ndim - 1))


def cast(draw, x, t):
    dtype = draw(st.sampled_from([torch.float32, torch.float64]))
    return OPERATIONS["cast"](x, dtype=str(dtype)), t.to(dtype)


def permute(draw, x, t):
    axes = tuple(draw(st.permutations(range(t.ndim))))
    return OPERATIONS["permute"](x, axes=axes), t.permute(axes)


def reshape(draw, x, t):
    shape, left = [], t.numel()
    for _ in range(draw(st.integers(0, 3))):
        shape.append(draw(st.sampled_from([n for n in range(1, left + 1) if left % n == 0])))
        left //= shape[-1]
    return OPERATIONS["reshape"](x, shape=(*shape, -1)), t.reshape(*shape, -1)


def slice_(draw, x, t):
    axis = any_axis(draw, t)
    start = draw(st.integers(0, t.shape[axis] - 1))
    stop = draw(st.integers(start + 1, t.shape[axis]))
    sliced = OPERATIONS["slice"](x, axis=axis, start=start, stop=stop)
    return sliced, t.narrow(axis, start, stop - start)


def concatenate(draw, x, t):
    axis = any_axis(draw, t)
    other = noise(draw, (*t.shape[:axis], 2, *t.shape[axis + 1 :]), t.dtype)
    return OPERATIONS["concatenate"](leaf(other), x, axis=axis), torch.cat([other, t], axis)


def elementwise(draw, x, t):
    name = draw(st.sampled_from(["add", "multiply", "divide"]))
    shape = [draw(st.sampled_from([1, size])) for size in t.shape[draw(st.integers(0, t.ndim)) :]]
    other = noise(draw, shape, torch.bfloat16).abs() + 1
    return OPERATIONS[name](x, leaf(other)), getattr(torch, name)(t, other.to(t.dtype))


def matmul(draw, x, t):
    x, t = OPERATIONS["reshape"](x, shape=(len(t), -1)), t.reshape(len(t), -1)
    other = noise(draw, (3, len(t)), t.dtype)
    return OPERATIONS["matmul"](leaf(other), x), other @ t


def norm(draw, x, t):
    axes = tuple(draw(st.sets(st.integers(0, t.ndim - 1), min_size=1)))
    return OPERATIONS["norm"](x, axes=axes), torch.linalg.vector_norm(t, dim=axes, keepdim=True)


def resample(draw, x, t):
    axis, size = any_axis(draw, t), draw(st.integers(1, 9))
    mode = draw(st.sampled_from(["cubic", "linear"]))
    rows = t.movedim(axis, -1)
    resized = interpolate(rows.reshape(-1, 1, 1, t.shape[axis]), (1, size), mode=f"bi{mode}")
    expected = resized.reshape(*rows.shape[:-1], size).movedim(-1, axis)
    return OPERATIONS["resample"](x, axis=axis, size=size, mode=mode), expected


def look_up(draw, x, t):
    codes = (noise(draw, (3, 4)).abs() * 99).long().remainder(min(t.numel(), 200)).byte()
    table = OPERATIONS["reshape"](x, shape=(-1,))
    return OPERATIONS["look_up"](table, leaf(codes)), t.reshape(-1)[codes.long()]


def strided(draw, x, t):
    offset = draw(st.integers(0, t.numel() - 1))
    shape, stride = ((t.numel() - offset + 1) // 2, 2), (2, 0)
    expected = t.reshape(-1).clone().as_strided(shape, stride, offset)
    return OPERATIONS["strided"](x, shape=shape, stride=stride, offset=offset), expected


def repeat(draw, x, t):
    axis, times = any_axis(draw, t), draw(st.integers(1, 3))
    return OPERATIONS["repeat"](x, axis=axis, times=times), t.repeat_interleave(times, axis)


def nibbles(draw, _x, t):
    packed = noise(draw, (5,), draw(st.sampled_from([torch.float8_e5m2, torch.half, torch.double])))
    halves = torch.stack([packed.view(torch.uint8) // 16, packed.view(torch.uint8) % 16], 1)
    table = noise(draw, (16,), t.dtype)
    codes = OPERATIONS["nibbles"](leaf(packed))
    return OPERATIONS["look_up"](leaf(table), codes), table[halves.flatten().long()]


def is_zero(draw, x, t):
    other = noise(draw, t.shape, t.dtype).relu()
    return OPERATIONS["add"](x, OPERATIONS["is_zero"](leaf(other))), t + (other == 0)


def through_a_storage(draw, x, t):
    return operand_of(stored(x, noise(draw, t.shape).stride())), t


STEPS = [cast, permute, reshape, slice_, concatenate, elementwise, matmul, norm, resample]
STEPS += [look_up, strided, repeat, nibbles, is_zero, through_a_storage]


@st.composite
def expressions(draw):
    tensor = noise(draw, draw(st.lists(st.integers(1, 6), min_size=1, max_size=3)))
    pair = leaf(tensor), tensor
    for step in draw(st.lists(st.sampled_from(STEPS), min_size=1, max_size=4)):
        pair = step(draw, *pair)
    return pair


def as_tensor(data, like):
    return torch.frombuffer(bytearray(data), dtype=like.dtype).view(like.shape)


@every_engine
@pytest.mark.parametrize("block_bytes", [40, 1 << 20])
@given(pair=expressions())
def test_any_expression_has_torchs_values(device, block_bytes, pair):
    node, expected = pair
    out = bytearray(expected.numel() * expected.itemsize)

    def put(offset, data):
        out[offset : offset + len(data)] = data

    with pytest.MonkeyPatch.context() as patch:
        for name in ("STAGING_BYTES", "PERMUTED_SLAB_BYTES", "PLAIN_SLAB_BYTES"):
            patch.setattr(gather, name, block_bytes)
        for name in ("matmul", "norm"):
            patch.setattr(
                f"checkpoint_doctor.values.operations.{name}.BLOCK_ELEMENTS", block_bytes // 8
            )
        produce(node, put, engine_for(device))
    slack = 0 if expression.is_exact(node) and expected.itemsize == 4 else 1e-4
    torch.testing.assert_close(as_tensor(out, expected), expected, rtol=slack, atol=slack)


@given(pair=expressions(), start=st.integers(0, 30))
def test_single_elements_and_any_bytes_have_torchs_values(pair, start):
    node, expected = pair
    everywhere = expression.positions_at(np.arange(expected.numel()), node.shape)
    picked = as_tensor(expression.pick(node, everywhere).tobytes(), expected)
    torch.testing.assert_close(picked, expected, rtol=1e-4, atol=1e-4)
    data = stored(node).storage.data
    torch.testing.assert_close(as_tensor(data.read_all(), expected), expected, rtol=1e-4, atol=1e-4)
    if expression.is_exact(node):
        assert data.read(start, 11) == data.read_all()[start : start + 11]


@every_engine
@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.float8_e4m3fn, torch.bool])
def test_codes_are_scaled_and_rounded_as_torch_does(device, dtype):
    codes, out = (torch.randn(5, 7) * 20).abs().to(dtype), bytearray()
    scaled = OPERATIONS["multiply"](leaf(codes), OPERATIONS["constant"](values=0.3))
    node = OPERATIONS["cast"](scaled, dtype="bfloat16")
    produce(node, lambda _, data: out.extend(data), engine_for(device))
    expected = (codes.float() * torch.tensor(0.3)).bfloat16()
    assert torch.equal(as_tensor(out, expected), expected)


@pytest.mark.parametrize(
    ("name", "count", "arguments", "problem"),
    [
        ("reshape", 1, {"shape": (4, -1)}, r"\[2, 3\] cannot take the shape"),
        ("permute", 1, {"axes": (0, 0)}, "each of 2 axes once"),
        ("slice", 1, {"axis": 2, "start": 0, "stop": 1}, "has no axis 2"),
        ("slice", 1, {"axis": 1, "start": 0, "stop": 4}, "has 3 entries"),
        ("matmul", 2, {}, "not matrices that can be multiplied"),
        ("cast", 1, {"dtype": "int8"}, "between floating types"),
        ("strided", 1, {"shape": (4,), "stride": (2,)}, "reaches outside"),
    ],
)
def test_what_does_not_fit_is_refused_with_the_reason(name, count, arguments, problem):
    with pytest.raises(ValueError, match=problem):
        OPERATIONS[name](*[leaf(torch.ones(2, 3))] * count, **arguments)
