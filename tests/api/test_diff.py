import math

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

import checkpoint_doctor as doctor
from tests.support.files import flip_bit, offset_of, save, weights
from tests.support.models import Tagger


def kinds(report):
    return {change.key: change.kinds for change in report.changes}


def test_each_kind_of_change_is_told_apart():
    first = {key: torch.randn(2, 3) for key in ("same", "gone", "old", "shape", "stride", "moved")}
    first |= {"dtype": torch.ones(2), "twin": first["same"].clone()}
    second = {key: value for key, value in first.items() if key not in ("gone", "old")} | {
        "fresh": torch.randn(2, 3),
        "new": first["old"],
        "shape": first["shape"].view(3, 2),
        "stride": first["stride"].t().contiguous().t(),
        "moved": first["moved"] + 1,
        "dtype": first["dtype"].half(),
        "twin": first["same"],
    }
    assert kinds(doctor.diff(save(first, "a.pt"), save(second, "b.pt"))) == {
        "same": ("ties",),
        "twin": ("ties",),
        "gone": ("removed",),
        "old": ("renamed",),
        "shape": ("shape",),
        "stride": ("stride",),
        "moved": ("values",),
        "dtype": ("dtype",),
        "fresh": ("added",),
    }


@given(st.integers(0, 99), st.sampled_from([0, 1e-3, 0.1]), st.sampled_from([0, 1e-2]))
def test_the_figures_are_torchs(seed, atol, rtol):
    torch.manual_seed(seed)
    first = torch.randn(230, 300, dtype=torch.float64).t()
    second = (first + 0.1 * torch.randn_like(first) * (torch.rand_like(first) < 0.3)).contiguous()
    save({"w": first}, "a.pt"), save({"w": second}, "b.safetensors")
    (change,) = doctor.diff("a.pt", "b.safetensors", atol=atol, rtol=rtol).changes
    gap = (second - first).abs()
    assert change.values.changed == (~torch.isclose(second, first, rtol, atol)).sum()
    assert change.values.largest_absolute == gap.max()
    assert change.values.largest_relative == pytest.approx((gap / first.abs()).max().item())


def test_nan_equals_nan_but_large_integers_are_exact():
    save({"n": torch.tensor([math.nan, math.inf]), "i": torch.tensor(2**60)}, "a.pt")
    save({"n": torch.tensor([math.nan, math.inf]), "i": torch.tensor(2**60 + 1)}, "b.pt")
    assert kinds(doctor.diff("a.pt", "b.pt")) == {"i": ("values",)}


def test_did_my_frozen_layers_move(cli):
    state = weights()
    save({"state_dict": state, "epoch": 1}, "a.ckpt")
    save(state | {"layers.2.weight": torch.randn(8, 16)}, "b.safetensors")
    assert cli("diff", "a.ckpt", "b.safetensors").status == 1
    assert cli("diff", "a.ckpt", "b.safetensors", "--only", "layers.[01].*").status == 0
    assert "Values were not read" in cli("diff", "a.ckpt", "b.safetensors", "--fast").out


def test_a_tied_key_that_save_model_left_out_is_not_removed():
    model = Tagger(tie=True)
    safetensors.torch.save_model(model, "b.safetensors")
    assert not doctor.diff(save(model.state_dict()), "b.safetensors").changes
    model.out.weight = torch.nn.Parameter(model.embed.weight + 1)
    assert "values" in kinds(doctor.diff(save(model.state_dict()), "b.safetensors"))["out.weight"]


def test_damage_is_never_equal():
    state = weights()
    flip_bit(save(state), offset_of("in.pt", state["layers.0.weight"]))
    report = doctor.diff("in.pt", "in.pt")
    assert (report.equal, report.files[0].findings[0].rule) == (False, "checksum-mismatch")


def test_what_is_hard_to_name_or_no_tensor_is_not_called_equal():
    for make in (
        lambda n: {"w": np.full(3, n)},
        lambda n: {1: torch.tensor(n), "1": torch.ones(1)},
    ):
        assert doctor.diff(save(make(0), "a.pt"), save(make(0), "b.pt")).equal
        assert not doctor.diff("a.pt", save(make(1), "b.pt")).equal


def test_tensors_that_are_alike_are_renamed_by_name():
    layer = torch.nn.TransformerEncoderLayer(4, 2, 4)
    state = torch.nn.TransformerEncoder(layer, 2).state_dict()
    save({f"m.{key}": value for key, value in state.items()}, "b.safetensors")
    changes = doctor.diff(save(state), "b.safetensors").changes
    assert {change.key: change.after.key for change in changes} == {k: f"m.{k}" for k in state}


def test_indices_and_scales_are_not_counted_as_values():
    def state(factor):
        values, scales = torch.ones(2, 5) * factor, torch.ones(2) * factor
        return {
            "sparse": (torch.eye(3) * factor).to_sparse(),
            "scaled": torch.quantize_per_channel(values, scales, torch.zeros(2), 0, torch.qint8),
            "coded": torch.quantize_per_tensor(values, 0.1, 0, torch.qint8),
        }

    changes = doctor.diff(save(state(1), "a.pt"), save(state(2), "b.pt")).changes
    assert [(c.values.changed, c.values.total, c.values.largest_absolute) for c in changes] == [
        (3, 3, 1),
        (10, 10, math.inf),
        (10, 10, math.inf),
    ]


def test_one_mistyped_pattern_is_not_hidden_by_another():
    with pytest.raises(doctor.DoctorError, match=r"\*.wieght matches no key"):
        doctor.diff(save(weights()), "in.pt", only=["layers.0.*", "*.wieght"])
