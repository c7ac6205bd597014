"""A piece of a checkpoint, which could be taken for the whole."""

from collections.abc import Iterator

from checkpoint_doctor.core.defects import Fault
from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.matching.conventions.ungathered import UngatheredWeights, ungathered_keys
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, defects_of, keys_of


class OnePiece(Facts):
    """The file is one piece of a checkpoint. `what` and `advice` are its reader's own words."""

    rules = ("ungathered-shards",)
    what: str
    advice: str
    absent: tuple[str, ...]
    # Whether anything states how many pieces there are.
    counted: bool

    def words(self, reader: Reader) -> Words:
        piece = Piece(what=self.what, hint=self.advice, absent=self.absent, counted=self.counted)
        return Words(piece.message, piece.hint)


def check(subject: Subject) -> Iterator[Diagnosis]:
    if (piece := subject.checkpoint.piece) is not None:
        yield _about(piece, subject)
    elif refusals := list(defects_of(Fault.PIECE)(subject)):
        yield from refusals
    else:
        yield from _by_shapes(subject)


def _about(piece: Piece, subject: Subject) -> Diagnosis:
    if subject.fit is not None:
        severity = Severity.ERROR
    elif piece.of_one_rank:
        severity = Severity.INFO if piece.among_others and not piece.absent else Severity.WARNING
    else:
        severity = Severity.ERROR if piece.absent else Severity.INFO
    facts = OnePiece(what=piece.what, advice=piece.hint, absent=piece.absent, counted=piece.counted)
    return Diagnosis(severity, Side.FILE, piece.keys, ways=piece.ways("inspect"), facts=facts)


def _by_shapes(subject: Subject) -> Iterator[Diagnosis]:
    if subject.fit is not None:
        claims = (claim for claim in subject.fit.claims if claim.rule == RULE.name)
        tensors = [tensor for claim in claims for move in claim.moves for tensor in move.sources]
    else:
        likely = {
            t.key: t for t in subject.tensors if t.view.shape == (0,) or "flat_param" in t.key
        }
        tensors = [likely[key] for key in ungathered_keys(likely, None)]
    if tensors:
        # A rank's own file is fine for resuming the same run, which only a model can rule out.
        severity = Severity.ERROR if subject.fit else Severity.WARNING
        facts = UngatheredWeights(example=tensors[0].name, shape=tensors[0].view.shape)
        yield Diagnosis(severity, Side.FILE, keys_of(tensors), facts=facts)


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
