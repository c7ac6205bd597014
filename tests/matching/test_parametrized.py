"""Weights that one side computes from parts."""

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune

import checkpoint_doctor as doctor
from checkpoint_doctor.matching.conventions.parametrized import PARTS
from tests.support.files import save
from tests.support.judge import assert_same_tensors, problems

REVERSIBLE = {
    "old weight norm": nn.utils.weight_norm,
    "weight norm": parametrizations.weight_norm,
    "weight norm of columns": lambda layer: parametrizations.weight_norm(layer, dim=1),
    "weight norm of the whole": lambda layer: nn.utils.weight_norm(layer, dim=None),
    "pruned": lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
    "pruned bias": lambda layer: prune.l1_unstructured(layer, "bias", 0.5),
}
SPECTRAL = {"old spectral": nn.utils.spectral_norm, "spectral": parametrizations.spectral_norm}
WRAPS = REVERSIBLE | SPECTRAL
LAYERS = {"conv": lambda: nn.Conv1d(4, 6, 3), "square": lambda: nn.ConvTranspose1d(4, 4, 3)}


def trained(layer):
    for parameter in layer.parameters():
        parameter.data.normal_()
    layer(torch.ones(4, 5))
    return layer


def assert_mended(spec, saved, model, prefix="", **options):
    save(saved.state_dict(prefix=prefix))
    report = doctor.fix("in.pt", "out.pt", model=spec(model), **options)
    assert report.ok, report.findings
    model.load_state_dict(torch.load("out.pt"))
    x = torch.randn(2, 4, 5)
    torch.testing.assert_close(model.eval()(x), saved.eval()(x))


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("wrap", WRAPS)
def test_parts_are_folded_safely(spec, wrap, layer):
    assert_mended(spec, trained(WRAPS[wrap](LAYERS[layer]())), LAYERS[layer](), prefix="module.")


@pytest.mark.parametrize("wrap", REVERSIBLE)
@pytest.mark.parametrize("faint", [0, 1e-30])
def test_a_plain_weight_is_unfolded_safely_even_with_a_dead_channel(spec, wrap, faint):
    saved = LAYERS["conv"]()
    saved.weight.data[1] = faint
    assert_mended(spec, saved, WRAPS[wrap](LAYERS["conv"]()))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("weight norm", "weight norm of columns"),
        ("old spectral", "spectral"),
        ("spectral", "old spectral"),
    ],
)
def test_another_dimension_or_api_is_translated(spec, old, new):
    saved, model = (WRAPS[name](LAYERS["square"]()) for name in (old, new))
    assert_mended(spec, trained(saved), model)


def test_parts_under_another_name_are_folded_and_then_guessed(spec):
    saved = nn.Sequential(nn.Identity(), trained(nn.utils.weight_norm(LAYERS["conv"]())))
    assert_mended(spec, saved, nn.Sequential(LAYERS["conv"]()).append(nn.Identity()), unsafe=True)


@pytest.mark.parametrize("in_file", [True, False])
def test_what_only_its_own_code_can_compute_is_left_as_it_is(spec, in_file):
    saved, model = nn.Linear(2, 2), nn.Linear(2, 2)
    if in_file:
        parametrize.register_parametrization(saved, "weight", nn.Tanh())
    else:
        nn.utils.spectral_norm(model)
    report = doctor.fix(save(saved.state_dict()), "out.pt", model=spec(model), unsafe=True)
    assert problems(report) == ["other-parametrization"]
    assert_same_tensors(saved.state_dict(), torch.load("out.pt"))


@pytest.mark.parametrize("row", list(PARTS), ids=lambda row: row.example)
def test_a_weight_is_never_guessed_from_one_part(spec, row):
    save({row.example: torch.randn(2, 2), "bias": torch.ones(2)})
    (found,) = doctor.inspect("in.pt", model=spec(nn.Linear(2, 2))).findings
    assert (found.rule, found.repair) == ("other-parametrization", None)


@pytest.mark.parametrize("wrap", SPECTRAL)
@pytest.mark.parametrize("dim", [0, 1, 2])
@pytest.mark.parametrize("kind", [nn.Conv1d, nn.ConvTranspose1d])
def test_the_values_tell_the_axis_of_spectral_norm(spec, wrap, dim, kind):
    saved = SPECTRAL[wrap](kind(4, 4, 4), dim=dim)
    optimizer = torch.optim.SGD(saved.parameters(), lr=1e-4)
    for _ in range(3):
        saved(torch.ones(4, 5)).sum().backward()
        optimizer.step()
    assert_mended(spec, saved, kind(4, 4, 4))


def test_spectral_norm_that_never_ran_is_a_guess(spec):
    save(nn.utils.spectral_norm(nn.Linear(16, 16), dim=1).state_dict())
    assert doctor.inspect("in.pt", model=spec(nn.Linear(16, 16))).findings[0].repair == "unsafe"


@pytest.mark.parametrize("wrap", ["weight norm", "spectral"])
def test_a_second_parametrization_without_tensors_stops_the_fold(spec, wrap):
    saved = parametrize.register_parametrization(WRAPS[wrap](nn.Linear(2, 3)), "weight", nn.Tanh())
    (found,) = doctor.inspect(save(saved.state_dict()), model=spec(nn.Linear(2, 3))).findings
    assert (found.rule, found.repair) == ("other-parametrization", None)
