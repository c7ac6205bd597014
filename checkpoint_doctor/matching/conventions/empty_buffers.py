"""Buffers that a new model has empty, and that a method of its own fills later."""

from collections.abc import Iterator

from checkpoint_doctor.matching.claims import Claim
from checkpoint_doctor.matching.conventions.interface import Convention
from checkpoint_doctor.matching.ledger import Ledger
from checkpoint_doctor.matching.shapes import SIZE_SYMPTOM, shapes_text


def claims(ledger: Ledger) -> Iterator[Claim]:
    pairs = [
        pair
        for pair in ledger.misfits()
        if not pair.wanted.parameter and 0 in (pair.wanted.shape or ()) and pair.tensor.view.numel
    ]
    if pairs:
        yield Claim(
            rule="shape-mismatch",
            moves=ledger.stuck(pair.wanted.name for pair in pairs),
            message="These buffers are empty in a new model, and were filled before the file was "
            f"saved: {shapes_text(pairs[0])}. {SIZE_SYMPTOM}",
            hint="Before the load, give each the file's size: "
            "`model.get_buffer(key).resize_(state[key].shape)`",
        )


CONVENTION = Convention(claims)
