"""Damages bytes a little, as a bad disk or a careless edit does."""

from random import Random


def mutated(original: bytes, dice: Random) -> bytes:
    """Most changes keep the length, since a shift is noticed at the next offset."""
    data = bytearray(original)
    for _ in range(dice.choice([1, 1, 1, 2, 5])):
        at, other = dice.randrange(len(data)), dice.randrange(len(data))
        new = dice.choice(
            [
                dice.randbytes(1),
                bytes([data[at] ^ 1 << dice.randrange(8)]),
                data[other : other + 1],
                dice.choice([b"\xff" * 4, bytes(4), data[other : other + 4]]),
            ]
        )
        data[at : at + dice.choice([len(new)] * 5 + [0, 1, 4])] = new
    return bytes(data)
