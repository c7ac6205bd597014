"""Files that open only when their code may run."""

from collections.abc import Iterator

from checkpoint_doctor.bundles.side_files import standard_writer
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.keys import matches
from checkpoint_doctor.core.steps import REWRITE, safe
from checkpoint_doctor.core.torch_load import PYTHON_2_STRINGS
from checkpoint_doctor.core.ways import Cost, Way
from checkpoint_doctor.matching.optimizers import optimizer_state
from checkpoint_doctor.matching.weights import has_weights
from checkpoint_doctor.pickles.nodes import Pickle
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject
from checkpoint_doctor.rules.loading.pickle_facts import (
    CalledGlobals,
    DangerousGlobals,
    RefusedPickle,
)
from checkpoint_doctor.rules.loading.pickle_globals import (
    acts_on_the_system,
    foreign_globals,
    why_unavailable,
)

_EXTRACT = Way(extract=True, cost=Cost.EXTRAS)


def check(subject: Subject) -> Iterator[Diagnosis]:
    checkpoint = subject.checkpoint
    if checkpoint.pickle is None or (
        standard_writer(checkpoint) and not checkpoint.pickle.obstacles
    ):
        return
    foreign = foreign_globals(subject)
    unapproved = tuple(path for path in foreign if not matches(subject.policy.globals or (), path))
    obstacles = () if subject.format.is_program else checkpoint.pickle.obstacles
    if not unapproved and not obstacles:
        return
    ways, is_refused = _extraction(checkpoint), subject.format.refuses_globals
    if acting := tuple(filter(acts_on_the_system, unapproved)):
        others = tuple(path for path in unapproved if path not in acting)
        danger = DangerousGlobals(
            names=acting, others=others, is_refused=is_refused, can_extract=bool(ways)
        )
        yield Diagnosis(Severity.ERROR, Side.FILE, (), ways=ways, facts=danger)
        return
    if unapproved and not is_refused:
        called = CalledGlobals(names=unapproved, can_extract=bool(ways))
        yield Diagnosis(Severity.INFO, Side.FILE, (), ways=ways, facts=called)
        return
    call = subject.format.unsafe_load
    facts = RefusedPickle(
        names=unapproved,
        features=obstacles,
        unavailable=tuple(filter(why_unavailable, checkpoint.pickle.globals)),
        unsafe_load=f'{call[:-1]}, encoding="latin1")' if PYTHON_2_STRINGS in obstacles else call,
    )
    is_plain = not foreign and {PYTHON_2_STRINGS, "class sources"}.isdisjoint(obstacles)
    if is_plain and _opens_once_rewritten(checkpoint):
        repair = safe("rewrote the pickle in protocol 2", [REWRITE])
        facts = facts.replace(can_rewrite=True)
        yield Diagnosis(Severity.WARNING, Side.FILE, (), repair=repair, facts=facts)
    else:
        yield _with_workarounds(subject, facts, ways)


def _extraction(checkpoint: Checkpoint) -> tuple[Way, ...]:
    # `fix` refuses a piece of a checkpoint.
    return (_EXTRACT,) if checkpoint.piece is None and has_weights(checkpoint) else ()


def _opens_once_rewritten(checkpoint: Checkpoint) -> bool:
    from checkpoint_doctor.formats.pickled.safe_load import needs_of

    pickle = checkpoint.document
    return not isinstance(pickle, Pickle) or needs_of(pickle.root, pickle.effects).opens_by_default


def _with_workarounds(subject: Subject, facts: RefusedPickle, ways: tuple[Way, ...]) -> Diagnosis:
    """Add only the workarounds that work for this file."""
    from checkpoint_doctor.formats.pickled.plain.index import opens_once_plain
    from checkpoint_doctor.rules.loading.foreign_entries import foreign_entries
    from checkpoint_doctor.rules.loading.safe_globals import allowing_line

    checkpoint = subject.checkpoint
    facts = facts.replace(
        can_extract=bool(ways),
        has_optimizer=bool(optimizer_state(checkpoint)),
        allowing_line=allowing_line(checkpoint) if subject.format.family == "torch" else None,
    )
    # `--plain` is never among the ways: it breaks a program that reads those objects.
    if checkpoint.piece is None and opens_once_plain(checkpoint):
        facts = facts.replace(plain=True)
    elif ways and (entries := foreign_entries(checkpoint)):
        facts = facts.replace(plain=entries.needs_plain, drop=entries.keys)
        if not entries.needs_plain:
            ways = (Way(drop=entries.keys, cost=Cost.EXTRAS), *ways)
    return Diagnosis(Severity.WARNING, Side.FILE, (), ways=ways, facts=facts)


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
