"""Plain tensors that were cut between devices, where only the files' names show it."""

import re

from checkpoint_doctor.bundles.pieces.siblings import absent_beside, names_beside
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.files.place import Place

# Meta's Llama releases, and DeepSpeed with model parallelism. A lone number 00 is a whole model.
NAME = re.compile(r"(consolidated\.)(\d\d)(\.pth)|(mp_rank_)(\d\d)(_model_states\.pt)")
_HINT = "Load it with the program that wrote it, on as many ranks, or join it with its converter."


def recognise(checkpoint: Checkpoint, place: Place) -> Piece | None:
    named = NAME.fullmatch(place.name)
    if named is None or not checkpoint.tensors:
        return None
    start, own, end = filter(None, named.groups())
    names = [f"{start}{number:02d}{end}" for number in range(100)]
    stated = checkpoint.extras.get("mp_world_size", "")
    seen = [names.index(name) for name in names_beside(place) if name in names]
    total = max(int(stated) if stated.isdecimal() else 0, 1 + max([int(own), *seen]))
    if total == 1:
        return None
    others = [name for name in names[:total] if name != place.name]
    return Piece(
        what=f"one rank's piece of a model that was cut between devices (with {list_text(others)})",
        hint=_HINT,
        absent=absent_beside(place, names[:total]),
        counted=stated.isdecimal(),
        of_one_rank=True,
    )
