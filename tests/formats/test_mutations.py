"""Seeded mutations of every format. fuzz/run.py does the same without end."""

import random

import pytest

from fuzz.agreement import verdicts
from fuzz.exercise import exercise
from fuzz.loaders import LIBRARIES
from fuzz.mutate import mutated
from fuzz.seeds import make_seeds

ROUNDS = 120


def test_any_mutation_ends_in_a_report_or_a_clean_refusal(tmp_path):
    for seed in make_seeds(tmp_path / "seeds"):
        dice = random.Random(seed.name)
        for _ in range(ROUNDS):
            exercise(mutated(seed.read_bytes(), dice), tmp_path)


@pytest.mark.parametrize("name", LIBRARIES)
def test_what_is_called_healthy_opens_in_its_own_library(name, tmp_path):
    found = list(verdicts(name, 250, tmp_path))
    assert found, "no mutation was called healthy, so nothing was tried"
    assert not list(filter(None, found))
