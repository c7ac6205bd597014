"""The fuzzers' targets still work, on their seeds and on seeded mutations of these."""

from pathlib import Path
from random import Random

import pytest

import checkpoint_doctor as doctor
from fuzz import inputs, optimizers
from fuzz.mutate import mutated


def test_any_input_spec_is_parsed_or_refused():
    dice, seeds = Random(0), [seed.encode() for seed in inputs.SEEDS]
    outcomes = {inputs.exercise_input(mutated(dice.choice(seeds), dice)) for _ in range(300)}
    assert outcomes == {True, False}


@pytest.mark.parametrize("text", ["float32[{}1]", "int64[1]<{}1"])
def test_a_number_with_more_digits_than_python_converts_is_refused(text):
    assert not inputs.exercise_input(text.format("0" * 5000).encode())


def test_a_damaged_torchsharp_optimizer_ends_in_a_report():
    dice = Random(0)
    for seed in optimizers.make_seeds(Path("seeds")):
        assert doctor.inspect(seed).files[0].format == "torchsharp-optimizer"
        for _ in range(5):
            optimizers.exercise_optimizer(mutated(seed.read_bytes(), dice), Path.cwd())
