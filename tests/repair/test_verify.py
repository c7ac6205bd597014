"""Verification notices each way in which a written file can differ from its plan."""

import pytest
import torch

import checkpoint_doctor as doctor
from checkpoint_doctor.core.source import MemoryBytes
from checkpoint_doctor.core.steps import drop, rename, safe
from checkpoint_doctor.formats.detect import read_file
from checkpoint_doctor.output.kept import Licence, losses_from_input
from checkpoint_doctor.output.verify import departures_from_plan, require_none
from checkpoint_doctor.repair.plan import Plan, PlannedChange
from checkpoint_doctor.values.devices import engine_for
from checkpoint_doctor.values.reading import read_values
from tests.support.files import saved_bytes

WEIGHT = torch.arange(4.0).view(2, 2)
STATE = {"w": WEIGHT, "twin": WEIGHT, "epoch": 3}


def verify_against_the_state(data):
    planned, written = (read_file(MemoryBytes(each)) for each in (saved_bytes(STATE), data))
    meant, found = (read_values(each, engine_for()).scan for each in (planned, written))
    require_none(departures_from_plan(planned, written, found, meant.crcs))
    require_none(losses_from_input(planned, planned, written, Licence({}, False, frozenset())))


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (saved_bytes(STATE)[:-30], "lost its last 30 bytes"),
        (saved_bytes(STATE).replace(b"3\n", b"4\n"), "fails its checksum"),
        (saved_bytes(STATE).replace(b"\0\0\x40\x40", bytes(4)), "did not read back"),
        (saved_bytes({"w": WEIGHT, "epoch": 3}), "keys differ: twin"),
        (saved_bytes(STATE | dict.fromkeys(["w", "twin"], WEIGHT.t())), "another shape, stride"),
        (saved_bytes(STATE | dict.fromkeys(["w", "twin"], -WEIGHT)), "not those that were read"),
        (saved_bytes(STATE | {"twin": WEIGHT.clone()}), "ties between keys changed"),
        (saved_bytes({"w": WEIGHT, "twin": WEIGHT}), "epoch is not as it was"),
    ],
    ids=range(8),
)
def test_any_difference_fails(data, problem):
    verify_against_the_state(saved_bytes(STATE))
    with pytest.raises(doctor.DoctorError, match=problem):
        verify_against_the_state(data)


def test_a_key_may_be_renamed_onto_one_that_is_dropped_in_the_same_round():
    plan = Plan(((PlannedChange(safe("moved", [rename("new", "old"), drop("old")])),),))
    assert plan.fates() == {"new": "old", "old": None}
