"""Folds entries with real keys into patterns that match those keys and no others."""

from collections import Counter
from collections.abc import Iterator, Sequence

from checkpoint_doctor.core.keys import number_runs
from checkpoint_doctor.core.patterns import Family, families
from checkpoint_doctor.core.steps import Action
from checkpoint_doctor.repair.recipes.expand import Keys
from checkpoint_doctor.repair.recipes.key_patterns import ANY_TEXT, escaped
from checkpoint_doctor.repair.recipes.recipe import Entry, LineError


def literal(entry: Entry) -> Entry:
    return entry.with_keys(map(escaped, entry.all_keys))


def folded(entries: Sequence[Entry], keys: Keys) -> list[Entry]:
    """`entries` have one action."""
    renames = entries[0].action in (Action.RENAME, Action.EXTRACT)
    if renames and (whole := _prefix_change(entries, keys)):
        return [whole]
    # Numbers in arguments are sizes, so only entries that agree on them are alike.
    alike: dict[object, list[int]] = {}
    for position, entry in enumerate(entries):
        can_fold = entry.sources and literal(entry) == entry
        form = entry.with_keys(map(str, range(len(entry.all_keys))))
        alike.setdefault(repr(form) if can_fold else position, []).append(position)
    found = [pair for members in alike.values() for pair in _patterns(entries, members, keys)]
    return [entry for _, entry in sorted(found, key=lambda pair: pair[0])]


def _patterns(
    entries: Sequence[Entry], members: list[int], keys: Keys
) -> Iterator[tuple[int, Entry]]:
    if len(members) == 1:
        yield members[0], literal(entries[members[0]])
        return
    first, rows = entries[members[0]], [entries[member].all_keys for member in members]
    # The key that varies the most gives the others their numbers.
    leader = max(range(len(first.sources)), key=lambda at: len({row[at] for row in rows}))
    for family in families([(row[leader], *row) for row in rows]):
        positions = [members[at] for at in family.members]
        meant = [entries[member] for member in positions]
        options = _options(family, leader, meant[0])
        if chosen := next((option for option in options if _means(option, meant, keys)), None):
            yield positions[0], chosen
            continue
        # Each layer may repeat over numbers of its own, as with unequally many experts.
        head = family.patterns[0].partition("{")[0]
        parts: dict[str, list[int]] = {}
        for member in positions:
            rest = entries[member].all_keys[leader][len(head) :]
            parts.setdefault(rest[: len(rest) - len(rest.lstrip("0123456789"))], []).append(member)
        for part in parts.values() if len(parts) > 1 else ([member] for member in positions):
            yield from _patterns(entries, part, keys)


def _options(family: Family, leader: int, sample: Entry) -> Iterator[Entry]:
    """A letter is left open only where it counts from 0 without a gap, as layers do."""
    counting = [k for k, numbers in family.numbers.items() if numbers[-1] == len(numbers) - 1]
    for unbounded in (counting, counting[:1], counting[1:], []):
        patterns = list(family.patterns[1:])
        for letter, numbers in family.numbers.items():
            if letter not in unbounded:
                bounded = f"{{{letter}={','.join(number_runs(numbers))}}}"
                patterns[leader] = patterns[leader].replace(f"{{{letter}}}", bounded, 1)
        yield sample.with_keys(patterns)


def _means(pattern: Entry, meant: Sequence[Entry], keys: Keys) -> bool:
    keys.tries = 0
    try:
        found = [entry.all_keys for _, entry in keys.filled(pattern)]
    except LineError:
        return False
    return Counter(found) == Counter(entry.all_keys for entry in meant)


def _prefix_change(entries: Sequence[Entry], keys: Keys) -> Entry | None:
    """Return one entry for a change of the prefix that all tensors of a dict have."""
    first = entries[0]
    groups = {tensor.group for e in entries if (tensor := keys.tensors.get(e.key))}
    if len(entries) < 2 or len(entries) != sum(t.group in groups for t in keys.tensors.values()):
        return None
    for kept in range(min(len(first.key), len(first.targets[0])), 0, -1):
        old, new = first.key[:-kept], first.targets[0][:-kept]
        if all(not prefix or prefix[-1] in "./" for prefix in (old, new)):
            pattern = first.with_keys(f"{escaped(prefix)}{{{ANY_TEXT}}}" for prefix in (old, new))
            # Without a prefix of its own, a rename would match any checkpoint at all.
            is_specific = first.action is Action.EXTRACT or old.endswith(".")
            if is_specific and _means(pattern, entries, keys):
                return pattern
    return None
