import torch
from hypothesis import given

from checkpoint_doctor.core import layout
from tests.support.strategies import layouts


def positions(shape, stride):
    return torch.arange(10_000).as_strided(shape, stride)


@given(layouts())
def test_contiguity_is_torchs(drawn):
    tensor = positions(*drawn)
    assert layout.is_contiguous(*drawn) == tensor.is_contiguous()
    if tensor.dim() == 4 and tensor.numel():
        assert layout.is_channels_last(*drawn) == tensor.is_contiguous(
            memory_format=torch.channels_last
        )


@given(layouts())
def test_overlap_density_and_span_agree_with_counting(drawn):
    cells = positions(*drawn).flatten().tolist()
    assert layout.overlaps(*drawn) == (len(set(cells)) < len(cells))
    assert layout.is_dense(*drawn) == (sorted(cells) == list(range(len(cells))))
    assert layout.span(*drawn) == max(cells, default=-1) + 1


def test_interleaved_axes_overlap_only_if_they_collide():
    assert not layout.overlaps((3, 2), (2, 3))
    assert layout.overlaps((4, 3), (2, 3))
