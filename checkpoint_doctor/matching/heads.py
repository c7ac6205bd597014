"""Tells a model's head from its body."""

import re
from collections.abc import Collection, Mapping

from checkpoint_doctor.core.keys import split_layer
from checkpoint_doctor.matching.known_names import HEADS, MOST_IN_A_HEAD


def _is_named_as_head(name: str) -> bool:
    """An attention head is not the model's head."""
    return HEADS.has(name) and not re.search("att(n|ention)", name)


def is_head(names: Collection[str], sizes: Mapping[str, int]) -> bool:
    """Tell whether these parameters are the model's head: by name, or as its few last layers."""
    # A norm whose weight was loaded is wrong without its statistics.
    if any(name.replace("running_mean", "weight") not in names for name in names):
        return False
    unnamed = [name for name in sizes if name in names and not _is_named_as_head(name)]
    body = [name for name in sizes if name not in names]
    if not body or not unnamed:
        return bool(body)
    order = [name for name in sizes if not _is_named_as_head(name)]
    if len(unnamed) > MOST_IN_A_HEAD or order[-len(unnamed) :] != unnamed:
        return False
    # The last of a stack of equal blocks belongs to the body.
    blocks = {(*split_layer(name)[::2], sizes[name]) for name in body}
    return not all((*split_layer(name)[::2], sizes[name]) in blocks for name in unnamed)
