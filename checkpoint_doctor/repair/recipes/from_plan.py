"""Turns a plan into the shortest recipe that is seen to do the same to the same input."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, View
from checkpoint_doctor.core.steps import Action, Step, compute, derive, drop
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.repair.apply import apply_steps
from checkpoint_doctor.repair.draft import Draft
from checkpoint_doctor.repair.plan import PlannedChange
from checkpoint_doctor.repair.recipes.expand import Keys, expanded, steps_of
from checkpoint_doctor.repair.recipes.fold import folded, literal
from checkpoint_doctor.repair.recipes.guards import left_over
from checkpoint_doctor.repair.recipes.recipe import TABLES, Block, Entry, LineError

_KEYLESS = (Action.RETAG, Action.SET_METADATA, Action.CONFIGURE)


def blocks_for(draft: Draft) -> list[Block]:
    if not draft.plan.changes:
        return []
    blocks: list[Block] = []
    after = draft.start
    for changes, untrained in zip(draft.plan.rounds, draft.untrained, strict=True):
        steps = [step for change in changes for step in change.repair.steps]
        before, after = after, apply_steps(after, steps, untrained)
        if convert := next((step for step in steps if step.action is Action.CONVERT), None):
            # What a conversion must flatten is worked out anew for each input.
            name = convert.argument("format")
            blocks.append(Block(does=f"converted to {name}", convert=name))
        elif kept := [change for change in map(_portable, changes) if change.repair.steps]:
            blocks += _round(kept, before, after, untrained)
        elif blocks and not steps:
            # A change without steps, such as an overflow, only raises the grade of the one before.
            cost = max((change.repair.cost for change in changes), default=blocks[-1].cost)
            blocks[-1] = replace(blocks[-1], cost=max(cost, blocks[-1].cost))
    return blocks


def _portable(change: PlannedChange) -> PlannedChange:
    """Leave out the steps that a replay plans anew for its own input and output."""

    def is_implied(step: Step) -> bool:
        is_idle = step.action is Action.EXTRACT and step.sources == step.targets
        if step.action is Action.CONFIGURE:
            # A rule's safe repair of a config is made anew wherever it is needed.
            return change.rule is not None and change.repair.cost is Cost.NOTHING
        return step.action in (Action.REWRITE, Action.PLAIN) or (
            is_idle and not change.repair.action
        )

    steps = () if change.incidental else tuple(s for s in change.repair.steps if not is_implied(s))
    return replace(change, repair=replace(change.repair, steps=steps))


def _round(
    changes: list[PlannedChange],
    before: Checkpoint,
    meant: Checkpoint,
    untrained: Mapping[str, View],
) -> list[Block]:
    keys = Keys(before)
    steps = [step for change in changes for step in change.repair.steps]
    wanted = _effect(steps, meant)
    taken = {key for step in steps if step.removes_sources for key in step.sources}
    made = {key for step in steps if step.action is not Action.DERIVE for key in step.targets}
    present = keys.tensors.keys() - taken | made
    # From the shortest form to the most explicit: keep the first that replays to the same result.
    for apart, folds in ((False, True), (True, True), (True, False)):
        blocks = [
            _block(change, part, present, keys if folds else None, pinned=apart)
            for change in changes
            for part in (_apart(change.repair.steps) if apart else [change.repair.steps])
        ]
        keys.tries = 0
        try:
            entries = [expanded(block, keys) for block in blocks]
            again = [step for pair in zip(blocks, entries, strict=True) for step in steps_of(*pair)]
            after = apply_steps(before, again, untrained)
        except (LineError, DoctorError):
            continue
        if _effect(again, after) == wanted and all(map(_is_valid_toml, blocks)):
            cut = left_over(list(chain.from_iterable(entries)), before, after)
            return [
                replace(block, same_round=bool(n), partial=not cut.keys().isdisjoint(filled))
                for n, (block, filled) in enumerate(zip(blocks, entries, strict=True))
            ]
    raise DoctorError(
        f"{before.path}: this plan cannot be written as a recipe, which is a bug in "
        "ckpt-doctor. Nothing was written. Leave out --save-recipe."
    )


def _is_valid_toml(block: Block) -> bool:
    names = [(entry.table, entry.key) for entry in block.entries]
    return len(names) == len(set(names))


def _effect(steps: Sequence[Step], after: Checkpoint) -> object:
    """Return what decides the bytes: what is done to each key, and the order of the result."""
    in_place: dict[str, list[str]] = {}
    at_once: Counter[str] = Counter()
    for step in steps:
        if step.in_place:
            in_place.setdefault(step.sources[0], []).append(repr((step.formulas, step.arguments)))
        else:
            at_once.update(repr(e) for e in _entries(step, set()) if e.action is not Action.DROP)
    return (
        in_place,
        at_once,
        [(t.key, t.view.stride, t.device, t.requires_grad, t.shard) for t in after.tensors],
        [(path, list(g.others), list(g.modules or ())) for path, g in after.groups.items()],
    )


def _apart(steps: Sequence[Step]) -> Iterator[Sequence[Step]]:
    """Give each step with formulas a block of its own, and keep the order of all."""
    for _, run in groupby(dict.fromkeys(steps), lambda step: step.action):
        alike = list(run)
        yield from ([step] for step in alike) if alike[0].formulas else [alike]


def _block(
    change: PlannedChange,
    steps: Sequence[Step],
    present: set[str],
    keys: Keys | None,
    *,
    pinned: bool,
) -> Block:
    by_table: dict[str, dict[Entry, None]] = {"drop": {}}
    for step in steps:
        for entry in _entries(step, present):
            by_table.setdefault(entry.table, {})[entry] = None
    entries: list[Entry] = []
    for table in filter(None, by_table.values()):
        entries += folded(list(table), keys) if keys else map(literal, table)
    action, first, beside = change.repair.action, steps[0], None
    if pinned and first.formulas and first.sources:
        usual = {entry.sources[:1] for entry in _entries(first, present) if entry.targets}
        beside = None if usual == {first.sources[:1]} else first.sources[0]
    return Block(
        does=f"{change.rule}: {action}" if change.rule else action,
        cost=change.repair.cost,
        entries=tuple(entries),
        beside=beside,
        keyless_steps=tuple(step for step in steps if step.action in _KEYLESS),
    )


def _entries(step: Step, present: set[str]) -> list[Entry]:
    """Split a step by its targets. `present` are the keys that the round's other steps leave."""
    made = zip(step.targets, step.formulas, strict=False)
    if step.action is Action.DERIVE:
        return [Entry.of(derive({key: term}), replaces=key in present) for key, term in made]
    if step.action is Action.COMPUTE:
        parts = [compute({key: term}) for key, term in made]
        read = {key for part in parts for key in part.sources}
        parts += [drop(key) for key in step.sources if key not in read]
        return list(map(Entry.of, parts))
    if step.action is Action.EXTRACT:
        pairs = zip(step.sources, step.targets, strict=True)
        return [Entry(step.action, (old,), (new,), arguments=step.arguments) for old, new in pairs]
    return [Entry.of(step)] if step.action in TABLES else []
