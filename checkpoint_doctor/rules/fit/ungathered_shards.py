"""A piece of a checkpoint, which could be taken for the whole."""

from collections.abc import Iterator

from checkpoint_doctor.core.defects import Fault
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.matching.conventions.ungathered import ungathered_keys
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, defects_of


def check(subject: Subject) -> Iterator[Diagnosis]:
    if (piece := subject.checkpoint.piece) is not None:
        yield _about(piece, subject)
    elif refusals := list(defects_of(Fault.PIECE)(subject)):
        yield from refusals
    else:
        yield from _by_shapes(subject)


def _about(piece: Piece, subject: Subject) -> Diagnosis:
    message = piece.message
    if subject.fit is not None:
        severity = Severity.ERROR
        message += " A plain model cannot load it alone."
    elif piece.of_one_rank:
        severity = Severity.INFO if piece.among_others and not piece.absent else Severity.WARNING
    else:
        severity = Severity.ERROR if piece.absent else Severity.INFO
    return Diagnosis(
        severity, Side.FILE, piece.keys, message, piece.hint, ways=piece.ways("inspect")
    )


def _by_shapes(subject: Subject) -> Iterator[Diagnosis]:
    if subject.fit is not None:
        claims = (claim for claim in subject.fit.claims if claim.rule == RULE.name)
        keys = [t.key for claim in claims for move in claim.moves for t in move.sources]
    else:
        likely = {
            t.key: t for t in subject.tensors if t.view.shape == (0,) or "flat_param" in t.key
        }
        keys = ungathered_keys(likely, None)
    if keys:
        yield Diagnosis(
            # A rank's own file is fine for resuming the same run, which only a model can rule out.
            Severity.ERROR if subject.fit else Severity.WARNING,
            Side.FILE,
            tuple(keys),
            "The weights are empty, flattened or one rank's piece: the state of DeepSpeed ZeRO-3 "
            'or FSDP was saved without gathering. A plain model refuses it with "size mismatch" or '
            "missing keys, and the other values are not in this file.",
            "Give the folder that save_checkpoint wrote, if there is one. Otherwise train again, "
            "and save with engine.save_16bit_model and stage3_gather_16bit_weights_on_model_save; "
            "under FSDP, save get_model_state_dict with full_state_dict=True.",
        )


RULE = Rule(
    "ungathered-shards",
    check,
    summary="The file is only a piece of a checkpoint",
    symptoms=(
        "torch.size([0]) from checkpoint",
        "flat_param",
        "got mixed torch.tensor and dtensor",
    ),
)
