"""Plain tensors that were cut between devices, where only the files' names show it."""

import re

from checkpoint_doctor.bundles.pieces.siblings import absent_beside, names_beside
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.files.place import Place

# Meta's Llama releases, and DeepSpeed with model parallelism. A lone number 00 is a whole model.
RANK_NAME = re.compile(r"(consolidated\.)(\d\d)(\.pth)|(mp_rank_)(\d\d)(_model_states\.pt)")
# The names have two digits.
_MOST_RANKS = 100
_HINT = "Load it with the program that wrote it, on as many ranks, or join it with its converter."


def recognise(checkpoint: Checkpoint, place: Place) -> Piece | None:
    if not RANK_NAME.fullmatch(place.name) or not checkpoint.tensors:
        return None
    names = names_of_all_ranks(place.name, names_beside(place), checkpoint)
    if len(names) == 1:
        return None
    others = [name for name in names if name != place.name]
    return Piece(
        what=f"one rank's piece of a model that was cut between devices (with {list_text(others)})",
        hint=_HINT,
        absent=absent_beside(place, names),
        counted=bool(_stated_ranks(checkpoint)),
        of_one_rank=True,
    )


def names_of_all_ranks(name: str, present: list[str], checkpoint: Checkpoint) -> list[str]:
    """Count up to the highest rank that is present, or as far as the piece itself states."""
    start, _, end = filter(None, RANK_NAME.findall(name)[0])
    names = [f"{start}{rank:02d}{end}" for rank in range(_MOST_RANKS)]
    highest = max((names.index(own) for own in (name, *present) if own in names), default=0)
    return names[: max(_stated_ranks(checkpoint), highest + 1)]


def _stated_ranks(checkpoint: Checkpoint) -> int:
    stated = checkpoint.extras.get("mp_world_size", "")
    return int(stated) if stated.isdecimal() else 0
