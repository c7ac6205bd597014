"""Files that open only when their code may run."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.keys import matches
from checkpoint_doctor.core.steps import (
    REWRITE,
    safe,
)
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject
from checkpoint_doctor.rules.loading.pickle_globals import acts_on_the_system, foreign_globals

_MOST_NAMED = 30
_EXTRACT = "`fix --extract` writes the weights alone, without running anything."


def check(subject: Subject) -> Iterator[Diagnosis]:
    checkpoint = subject.checkpoint
    if checkpoint.pickle is None:
        return
    foreign = foreign_globals(checkpoint)
    unapproved = [path for path in foreign if not matches(subject.policy.globals or (), path)]
    obstacles = checkpoint.pickle.obstacles if checkpoint.format != "torchscript" else ()
    refusal = 'A default torch.load refuses it with "Weights only load failed"'
    if checkpoint.format in ("npy", "npz"):
        refusal = "numpy.load refuses it without allow_pickle=True"
    if acting := list(filter(acts_on_the_system, unapproved)):
        others = [path for path in unapproved if path not in acting]
        yield Diagnosis(
            Severity.ERROR,
            Side.FILE,
            (),
            f"Unpickling this file would call {list_text(acting, _MOST_NAMED)}, which can run a "
            f"command or code, or change files, on your machine. {refusal}."
            + (f" It also names {list_text(others, _MOST_NAMED)}." if others else ""),
            f"Never load it with weights_only=False. {_EXTRACT}",
        )
    elif unapproved and checkpoint.format == "torch-distributed":
        names = list_text(unapproved, _MOST_NAMED)
        message = f"The pickles name {names}, which this format's loader imports and calls."
        yield Diagnosis(Severity.INFO, Side.FILE, (), message, _EXTRACT)
    elif unapproved:
        yield Diagnosis(
            Severity.WARNING,
            Side.FILE,
            (),
            f"The pickle names {list_text(unapproved, _MOST_NAMED)}. {refusal}; an unsafe load "
            "imports and calls them, and fails if one has gone.",
            f"{_EXTRACT} If you trust these, allow them with torch.serialization.add_safe_globals.",
        )
    elif obstacles:
        mendable = not foreign and "class sources" not in obstacles
        yield Diagnosis(
            Severity.WARNING,
            Side.FILE,
            (),
            f"The file holds only plain data, but uses {list_text(obstacles)}. {refusal}.",
            "`fix` writes it as torch.save does by default." if mendable else _EXTRACT,
            safe("rewrote the pickle in protocol 2", [REWRITE]) if mendable else None,
        )


RULE = Rule(
    "needs-unsafe-load",
    check,
    summary="The file opens only with weights_only=False",
    what="The pickle names classes or functions outside torch's allow-list, or uses a protocol "
    "that the safe loader lacks. It is an error when one of them is known to run commands or code. "
    "Any foreign global can do harm, so a warning is no clean bill of health.",
    consequence="Since torch 2.6 a default `torch.load` refuses the file. `weights_only=False` "
    "runs whatever it names.",
    example='torch.save({"model": state, "args": argparse.Namespace(lr=0.1)}, "a.pt")',
    repair="Safe where only the protocol is in the way. Otherwise `fix` carries every object "
    "through unopened, and `fix --extract` leaves them out.",
    symptoms=(
        "weights only load failed",
        "weightsunpickler error",
        "unsupported global",
        "can't get attribute",
        "no module named",
        "allow_pickle=false",
        "invalid magic number",
        "legacy .tar format",
    ),
)
