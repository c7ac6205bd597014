"""Seeded mutations of every format. fuzz/run.py does the same without end."""

import random

from fuzz.exercise import exercise
from fuzz.seeds import make_seeds

ROUNDS = 120


def mutated(data, dice):
    data = bytearray(data)
    for _ in range(dice.choice([1, 1, 2, 5])):
        at, other = dice.randrange(len(data)), dice.randrange(len(data))
        data[at : at + dice.choice([1, 1, 1, 4, 0])] = dice.choice(
            [dice.randbytes(1), bytes([data[at] ^ 1]), b"\xff" * 4, data[other : other + 4]]
        )
    return bytes(data)


def test_any_mutation_ends_in_a_report_or_a_clean_refusal(tmp_path):
    for seed in make_seeds(tmp_path / "seeds"):
        dice = random.Random(seed.name)
        for _ in range(ROUNDS):
            exercise(mutated(seed.read_bytes(), dice), tmp_path)
