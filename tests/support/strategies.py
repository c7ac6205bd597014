"""Random tensors and nestings."""

from collections import OrderedDict

import torch
from hypothesis import strategies as st

_NAMES = (
    "float32 bfloat16 float16 float64 int8 uint8 int16 int32 int64 bool complex64 complex128 "
    "uint16 uint32 uint64 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz"
)
DTYPES = [getattr(torch, name) for name in _NAMES.split()]


def random_bits(count, dtype, seed=0):
    """Any bit pattern may come up: NaN with a payload, infinities, subnormal numbers."""
    dice = torch.Generator().manual_seed(seed)
    top = 2 if dtype is torch.bool else 256
    data = torch.randint(top, ((count + 1) * dtype.itemsize,), dtype=torch.uint8, generator=dice)
    return data.view(dtype)[:count]


@st.composite
def layouts(draw, largest=5):
    shape = draw(st.lists(st.integers(0, largest) | st.integers(2, largest), max_size=4))
    if draw(st.booleans()):
        return tuple(shape), tuple(draw(st.integers(0, 3 * largest)) for _ in shape)
    stride, step = [0] * len(shape), draw(st.integers(1, 2))
    for axis in draw(st.permutations(range(len(shape)))):
        stride[axis], step = step, step * max(shape[axis], 1)
    return tuple(shape), tuple(stride)


@st.composite
def tensors(draw, dtypes=DTYPES, largest=5):
    shape, stride = draw(layouts(largest))
    offset, slack = draw(st.integers(0, 4)), draw(st.sampled_from([0, 0, 3, 2000]))
    span = 1 + sum(max(size - 1, 0) * step for size, step in zip(shape, stride, strict=True))
    dtype = draw(st.sampled_from(dtypes))
    base = random_bits(offset + span + slack, dtype, draw(st.integers(0, 99)))
    tensor = base.as_strided(shape, stride, offset)
    return tensor.conj() if dtype.is_complex and draw(st.booleans()) else tensor


names = st.text("abé._ 0", min_size=1, max_size=4)
_plain = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()


def nestings(leaves):
    def containers(children):
        mappings = st.dictionaries(names | st.integers(1, 3), children, max_size=4)
        lists = st.lists(children, max_size=3)
        return mappings | mappings.map(OrderedDict) | lists | lists.map(tuple)

    return st.recursive(leaves | leaves.map(lambda t: [t, t.detach()]) | _plain, containers)
