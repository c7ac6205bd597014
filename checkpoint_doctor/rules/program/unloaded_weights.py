"""What the ledger of a running program shows: weights that no file gave, and the reverse."""

from typing import NamedTuple

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.text import count_text, dims_text, percent_text


class Counterpart(NamedTuple):
    """A weight of the model, and the file's tensor that is taken for it."""

    name: str
    shape: Dims
    key: str
    file_shape: Dims


class NotLoaded(Facts):
    """After all loads, these weights of `model` are as they were initialised."""

    rules = ("missing-key", "renamed-keys", "shape-mismatch", "nested-weights")
    model: str
    count: int
    total: int
    # Of the model's parameters.
    loaded_share: float
    # Whether the model was seen to predict with them.
    predicts: bool
    trains: bool
    # Whether programs that are sound leave such weights out: a new head, or a part never used.
    is_usual: bool
    example: Counterpart | None
    # The first of the file's tensors that no weight took.
    left_over: str | None

    def words(self, reader: Reader) -> Words:
        verb = "is" if self.count == 1 else "are"
        message = (
            f"{self.count:,} of the {count_text(self.total, 'weight')} of {self.model} {verb} as "
            f"initialised{', and it predicts so' if self.predicts else ''}. "
            f"Loaded: {percent_text(self.loaded_share)} of its parameters. {self._in_the_file()}"
        )
        if self.is_usual:
            return Words(message.strip(), "Nothing to do, if these are meant to start afresh.")
        if self.example is None and not self.left_over:
            return Words(message.strip(), "Load a file that has them, or train them.")
        return Words(message.strip())

    def _in_the_file(self) -> str:
        if self.example is None:
            return f"No weight took the file's {self.left_over}." if self.left_over else ""
        name, shape, key, file_shape = self.example
        if shape != file_shape:
            return (
                f"{key} is {dims_text(file_shape)} in the file, and the model's "
                f"{name} is {dims_text(shape)}."
            )
        if key == name:
            return f"The file has {key}, with that name and shape."
        return f"The file has {key} where the model has {name}."


class WentNowhere(Facts):
    """No weight of any model has the values of these tensors, which the program read."""

    rules = ("unexpected-key",)
    count: int
    # Whether it was given to a loader, and none of it arrived.
    is_whole_file: bool

    def words(self, reader: Reader) -> Words:
        if self.is_whole_file:
            return Words(
                "The load took none of the file's tensors, so the model keeps the weights that it "
                "had before."
            )
        return Words(
            f"The model took all but {count_text(self.count, 'tensor')} of the file.",
            "Nothing to do, if it is meant to lack them.",
        )
