"""Files that open only when their code may run."""

from collections.abc import Iterator

from checkpoint_doctor.bundles.side_files import standard_writer
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.keys import matches
from checkpoint_doctor.core.steps import REWRITE, safe
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.core.torch_load import PYTHON_2_STRINGS
from checkpoint_doctor.core.ways import Cost, Way
from checkpoint_doctor.matching.optimizers import optimizer_state
from checkpoint_doctor.matching.weighty import has_weights
from checkpoint_doctor.pickles.nodes import Pickle
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject
from checkpoint_doctor.rules.loading.pickle_globals import (
    acts_on_the_system,
    foreign_globals,
    why_unavailable,
)

_MOST_NAMED = 30
_EXTRACT = Way(("--extract",), Cost.EXTRAS)
_TO_EXTRACT = "`fix --extract` writes the weights alone, without running anything."
_TO_MAKE_PLAIN = "`fix --plain` turns these into plain data, and keeps everything else."


def check(subject: Subject) -> Iterator[Diagnosis]:
    checkpoint = subject.checkpoint
    if checkpoint.pickle is None or (
        standard_writer(checkpoint) and not checkpoint.pickle.obstacles
    ):
        return
    foreign = foreign_globals(subject)
    unapproved = [path for path in foreign if not matches(subject.policy.globals or (), path)]
    obstacles = () if subject.format.is_program else checkpoint.pickle.obstacles
    if not unapproved and not obstacles:
        return
    refusal = subject.format.pickle_refusal or "Its loader does so without asking"
    names = list_text(unapproved, _MOST_NAMED)
    if any(map(acts_on_the_system, unapproved)):
        yield _dangerous(checkpoint, unapproved, refusal)
    elif unapproved and subject.format.pickle_refusal is None:
        message = f"The pickles name {names}, which this format's loader imports and calls."
        hint = _TO_EXTRACT if _extraction(checkpoint) else "Load it only if you trust it."
        yield Diagnosis(Severity.INFO, Side.FILE, (), message, hint, ways=_extraction(checkpoint))
    elif unapproved:
        cause = _why_any_load_fails(unapproved, obstacles)
        also = (
            f". {cause}"
            if cause
            else "; an unsafe load imports and calls them, and fails if one has gone."
        )
        yield _refused(
            subject, f"The pickle names {names}. {refusal}{also}{_scripts_own(unapproved)}"
        )
    elif PYTHON_2_STRINGS in obstacles:
        yield _refused(subject, _why_any_load_fails([], obstacles))
    else:
        message = f"The file holds only plain data, but uses {list_text(obstacles)}. {refusal}."
        if foreign or "class sources" in obstacles or not _opens_once_rewritten(checkpoint):
            yield _refused(subject, message)
        else:
            hint = "`fix` writes it as torch.save does by default."
            repair = safe("rewrote the pickle in protocol 2", [REWRITE])
            yield Diagnosis(Severity.WARNING, Side.FILE, (), message, hint, repair)


def _extraction(checkpoint: Checkpoint) -> tuple[Way, ...]:
    # `fix` refuses a piece of a checkpoint.
    return (_EXTRACT,) if checkpoint.piece is None and has_weights(checkpoint) else ()


def _opens_once_rewritten(checkpoint: Checkpoint) -> bool:
    from checkpoint_doctor.formats.pickled.safe_load import needs_of

    pickle = checkpoint.document
    return not isinstance(pickle, Pickle) or needs_of(pickle.root, pickle.effects).opens_by_default


def _dangerous(checkpoint: Checkpoint, names: list[str], refusal: str) -> Diagnosis:
    acting = list(filter(acts_on_the_system, names))
    others = [path for path in names if path not in acting]
    ways = _extraction(checkpoint)
    return Diagnosis(
        Severity.ERROR,
        Side.FILE,
        (),
        f"Unpickling this file would call {list_text(acting, _MOST_NAMED)}, which can run a "
        f"command or code, or change files, on your machine. {refusal}."
        + (f" It also names {list_text(others, _MOST_NAMED)}." if others else ""),
        " ".join(["Never load it with weights_only=False.", *(_TO_EXTRACT for _ in ways)]),
        ways=ways,
    )


def _why_any_load_fails(names: list[str], obstacles: tuple[str, ...]) -> str:
    causes = [f"{path} {why}" for path in names if (why := why_unavailable(path))]
    if PYTHON_2_STRINGS in obstacles:
        causes.append('Python 2 wrote it, with strings that are not UTF-8 ("UnicodeDecodeError")')
    return f"Even an unsafe load fails here: {'; '.join(causes)}." if causes else ""


def _scripts_own(names: list[str]) -> str:
    if not any(path.startswith("__main__.") for path in names):
        return ""
    return " A name in `__main__` exists only in the script that saved the file, or a copy of it."


def _refused(subject: Subject, message: str) -> Diagnosis:
    """Give only the advice that works for this file."""
    from checkpoint_doctor.formats.pickled.plain.index import opens_once_plain
    from checkpoint_doctor.rules.loading.foreign_entries import foreign_entries
    from checkpoint_doctor.rules.loading.safe_globals import allowing_line

    checkpoint = subject.checkpoint
    ways = _extraction(checkpoint)
    advice = [_TO_EXTRACT] if ways else []
    if _EXTRACT in ways and optimizer_state(checkpoint):
        advice.append("That leaves out the optimizer's state, which resuming needs.")
    # `--plain` is never among the ways: it breaks a program that reads those objects.
    if checkpoint.piece is None and opens_once_plain(checkpoint):
        advice.insert(0, _TO_MAKE_PLAIN)
    elif ways and (entries := foreign_entries(checkpoint)):
        words = ["--plain"] * entries.needs_plain
        words += [word for key in entries.keys for word in ("--drop", key)]
        if not entries.needs_plain:
            ways = (Way(tuple(words), Cost.EXTRAS), *ways)
        advice.insert(
            0,
            f"`fix {' '.join(words)}` leaves out only what is in the way, which suits a program "
            "that does not read it.",
        )
    if advice:
        advice.append("A program that expects the objects themselves cannot use such a file.")
    # This comes last, since it ends in a line of code.
    if subject.format.family == "torch" and (line := allowing_line(checkpoint)):
        advice.append(
            "To keep the file as it is, if you trust these names and can import them, run this "
            f"before loading: `{line}`"
        )
    else:
        advice.append(_unsafe_load(checkpoint, subject.format.unsafe_load))
    return Diagnosis(Severity.WARNING, Side.FILE, (), message, " ".join(advice), ways=ways)


def _unsafe_load(checkpoint: Checkpoint, call: str) -> str:
    assert checkpoint.pickle is not None
    if any(map(why_unavailable, checkpoint.pickle.globals)):
        return "The whole file opens only on a system like the one that saved it."
    if PYTHON_2_STRINGS in checkpoint.pickle.obstacles:
        call = f'{call[:-1]}, encoding="latin1")'
    return f"To open the whole file, if you trust it, use `{call}`."


RULE = Rule(
    "needs-unsafe-load",
    check,
    summary="The file opens only with weights_only=False",
    symptoms=(
        "weights only load failed",
        "weightsunpickler error",
        "unsupported global",
        "can't get attribute",
        "no module named",
        "allow_pickle=false",
        "invalid magic number",
        "legacy .tar format",
        "codec can't decode byte",
        "cannot instantiate",
    ),
)
