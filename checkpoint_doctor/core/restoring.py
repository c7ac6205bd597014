"""Which of a folder's weights transformers' Trainer would skip when it resumes."""

from typing import NamedTuple


class Restoring(NamedTuple):
    # Of the transformers that was asked; empty if none could be.
    version: str
    # The model's parameters that the folder holds under names which the Trainer does not read.
    skipped: tuple[str, ...]
    # Why there may be more of those.
    doubt: str
