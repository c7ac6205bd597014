"""Which infinities are meant: facts first, and then every row of the tables of names."""

import math

import pytest
import torch
from torch import nn

import checkpoint_doctor as doctor
from checkpoint_doctor.rules.values import known_names as names
from tests.support.files import save
from tests.support.judge import problems


def rows(*tables):
    return pytest.mark.parametrize(
        "row", [row for t in tables for row in t], ids=lambda r: r.example
    )


def alarms(state, **options):
    return "non-finite" in problems(doctor.inspect(save(state), **options))


@rows(names.MASKS, names.LOGARITHMS)
def test_masks_and_logarithms_may_hold_minus_infinity_only(row):
    assert not alarms({row.example: torch.tensor([[1.0, -math.inf]])})
    assert alarms({row.example: torch.tensor([[1.0, math.inf]])})


@rows(names.BOUNDS, names.RECORDS)
def test_bounds_and_records_may_hold_infinity_but_not_nan(row):
    assert not alarms({row.example: torch.tensor([1.0, math.inf])})
    assert alarms({row.example: torch.tensor([1.0, math.nan])})


@rows(names.LEARNT, names.TUNED)
def test_a_learnt_name_wins_over_an_excuse(row):
    assert alarms({row.example: torch.tensor([1.0, math.inf])})


@pytest.mark.parametrize("name", ["high_freq", "mask", "log_sigma", "best"])
def test_no_name_excuses_a_parameter(spec, name):
    values = torch.tensor([1.0, -math.inf])
    assert not alarms({name: values})
    assert alarms({name: nn.Parameter(values)})
    for trainable in (True, False):
        model = nn.Module()
        model.register_parameter(name, nn.Parameter(torch.ones(2), trainable))
        assert alarms({name: values}, model=spec(model))
        assert alarms({"model": {f"module.{name}": values}}, model=spec(model))


def test_a_mask_is_excused_as_a_buffer_or_a_frozen_parameter(spec):
    mask, model = nn.Transformer.generate_square_subsequent_mask(3), nn.Module()
    model.register_buffer("mask", mask)
    model.frozen_mask = nn.Parameter(mask.clone(), requires_grad=False)
    assert not alarms(model.state_dict(), model=spec(model))


def test_a_mask_passes_against_the_manifest_of_its_own_file(cli):
    save({"mask": torch.full((4, 4), -torch.inf).triu(1), "weight": torch.ones(4, 4)})
    cli("manifest", "in.pt", "--out", "model.json")
    assert not doctor.check("in.pt", model="model.json").findings
