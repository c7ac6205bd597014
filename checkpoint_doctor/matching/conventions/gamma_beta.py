"""A norm's weight and bias under the names that TensorFlow and early BERT gave them."""

from checkpoint_doctor.matching.conventions.interface import Convention, Spelling

_OLD_LEAVES = {"gamma": "weight", "beta": "bias"}


def _usual(name: str) -> str:
    path, dot, leaf = name.rpartition(".")
    return path + dot + _OLD_LEAVES.get(leaf, leaf)


CONVENTION = Convention(
    spelling=Spelling(_usual, "One side calls a norm's weight and bias gamma and beta")
)
