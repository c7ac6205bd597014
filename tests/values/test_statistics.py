import pytest
import torch

import checkpoint_doctor as doctor
from tests.support.files import save


def statistics(tensor):
    return doctor.inspect(save({"w": tensor}), stats=True).files[0].tensors[0].statistics


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.randn(700, 600).relu().t(),
        lambda: torch.linspace(-5, 300, 400_000),
        lambda: 1e6 + torch.randn(300_000, dtype=torch.float64),
        lambda: torch.randn(5000).bfloat16(),
    ],
)
def test_statistics_are_torchs(make):
    tensor = make()
    found, numbers = statistics(tensor), tensor.double()
    assert (found.minimum, found.maximum) == (numbers.min(), numbers.max())
    assert found.mean == pytest.approx(numbers.mean().item())
    assert found.deviation == pytest.approx(numbers.std(correction=0).item())
    assert found.zero_share == pytest.approx((numbers == 0).double().mean().item())
    assert found.histogram == pytest.approx(numbers.histc(8).tolist(), abs=tensor.numel() / 100)


def test_only_finite_values_count():
    found = statistics(torch.tensor([0.0, 2.0, float("nan"), float("inf")]))
    assert (found.maximum, found.mean, found.zero_share) == (2, 1, 0.5)
    assert statistics(torch.tensor([float("nan")])) is None
