"""Fills a recipe's patterns from the keys of a checkpoint, and turns its entries into steps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.index import Checkpoint, GroupKind
from checkpoint_doctor.core.keys import is_under, join_key, outline
from checkpoint_doctor.core.steps import Action, Step, compute, derive
from checkpoint_doctor.core.text import shorten, suggestion
from checkpoint_doctor.repair.recipes.key_patterns import ANY_TEXT, Filling, Pattern, pattern_of
from checkpoint_doctor.repair.recipes.recipe import Block, Entry, LineError


class Keys:
    """The keys of a checkpoint, arranged for matching."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.path = checkpoint.path
        self.tensors = {tensor.key: tensor for tensor in reversed(checkpoint.tensors)}
        # Whatever else can be dropped or renamed, with the path of its dict.
        self.others = {
            join_key(path, name): path
            for path, group in checkpoint.groups.items()
            for name in (group.others if group.kind is GroupKind.MAPPING else ())
        }
        self.in_order = list(dict.fromkeys([*(t.key for t in checkpoint.tensors), *self.others]))
        self.by_outline: dict[str, list[str]] = {}
        for key in self.in_order:
            self.by_outline.setdefault(outline(key), []).append(key)
        self.tries = 0
        # Keys that a pattern would match if its numbers went on.
        self.beyond: dict[str, int] = {}

    def has(self, key: str, action: Action) -> bool:
        return key in self.tensors or (
            action in (Action.DROP, Action.RENAME) and key in self.others
        )

    def spend(self, tries: int, entry: Entry) -> None:
        self.tries += tries
        if self.tries > limits.RECIPE_MATCHES:
            most = f"{limits.RECIPE_MATCHES:,}"
            raise LineError(entry.line, f"the patterns are past the limit of {most} keys tried.")

    def matching(self, pattern: Pattern, entry: Entry) -> Iterator[tuple[str, Filling]]:
        candidates = self.in_order
        if ANY_TEXT not in pattern.letters:
            sample = "".join(part if isinstance(part, str) else "0" for part in pattern.parts)
            candidates = self.by_outline.get(outline(sample), [])
        self.spend(len(candidates), entry)
        regex = pattern.regex() if candidates else None
        for key in candidates:
            found = regex and self.has(key, entry.action) and regex.fullmatch(key)
            if found and (filling := pattern.filling(found)) is not None:
                yield key, filling

    def filled(self, entry: Entry) -> list[tuple[Filling, Entry]]:
        """Return the entry with real keys, once for each way in which it matches."""
        patterns = [pattern_of(key) for key in entry.all_keys]
        letters = sorted({letter for pattern in patterns for letter in pattern.letters})
        bounded = [blank for pattern in patterns for blank in pattern.blanks if blank.runs]
        fillings: dict[tuple[int | str, ...], Filling] = {} if letters else {(): {}}
        # A match of any key that the entry reads counts, so a layer that lacks another is noticed.
        for pattern in dict.fromkeys(patterns[: len(entry.sources)]) if letters else ():
            is_whole = len(pattern.letters) == len(letters)
            for key, filling in self.matching(pattern, entry) if is_whole else ():
                self.spend(len(patterns) + sum(len(blank.runs) for blank in bounded), entry)
                if all(any(filling[b.letter] in run for run in b.runs) for b in bounded):
                    fillings.setdefault(tuple(filling[letter] for letter in letters), filling)
                elif any(int(filling[b.letter]) >= b.runs[-1].stop for b in bounded):
                    self.beyond[key] = entry.line
        try:
            return [
                (filling, entry.with_keys(pattern.filled(filling) for pattern in patterns))
                for filling in fillings.values()
            ]
        except ValueError as error:
            raise LineError(
                entry.line, f"{error}. Give the blank numbers, as in {{i=1..9}}."
            ) from None

    def unmatched(self, entry: Entry, key: str, *, is_alone: bool) -> LineError:
        if key in self.others:
            return LineError(entry.line, f"{shorten(key, 200)} is not a tensor in {self.path}.")
        near = suggestion(key[:200], self.in_order[:2000])
        subject = "this entry matches nothing: " if is_alone else ""
        return LineError(
            entry.line,
            f"{subject}{self.path} has no `{shorten(key, 200)}` at this point.{near} "
            "`ckpt-doctor inspect --all` lists its keys.",
        )


def expanded(block: Block, keys: Keys) -> list[Entry]:
    """Entries in a row that repeat over the same layers are taken layer by layer."""
    entries: list[Entry] = []
    for layers, row in groupby(block.entries, _layers):
        filled = [pair for entry in row for pair in _required(entry, keys)]
        if layers is not None:
            filled.sort(key=lambda pair: pair[0][layers[1]])
        entries += (entry for _, entry in filled)
    return entries


def _layers(entry: Entry) -> tuple[object, str] | None:
    """Return the text before the first number of the entry's last key, and that number's letter."""
    pattern = pattern_of(entry.all_keys[-1])
    if not pattern.blanks or ANY_TEXT in pattern.letters:
        return None
    return pattern.parts[0], pattern.blanks[0].letter


def _required(entry: Entry, keys: Keys) -> list[tuple[Filling, Entry]]:
    filled = keys.filled(entry)
    if not filled:
        raise keys.unmatched(entry, max(entry.sources, key=lambda k: k.count("{")), is_alone=True)
    for _, match in filled:
        for key in match.sources:
            if not keys.has(key, entry.action):
                raise keys.unmatched(entry, key, is_alone=len(filled) == len(match.sources) == 1)
        home = keys.others.get(match.key, "")
        if match.action is Action.RENAME and not is_under(match.targets[0], home):
            problem = f"{match.key} is not a tensor, so it must stay in its dict."
            raise LineError(entry.line, problem)
        if "" in match.targets and match.action in (Action.RENAME, Action.EXTRACT, Action.DERIVE):
            raise LineError(entry.line, "the new key is empty. Give it a name.")
    return filled


def steps_of(block: Block, entries: Sequence[Entry]) -> list[Step]:
    """Join the entries that make up one step. They are the block's, with real keys."""
    beside = () if block.beside is None else (block.beside,)
    groups: dict[object, list[Entry]] = {}
    for position, entry in enumerate(entries):
        group: object = Action.EXTRACT if entry.action is Action.EXTRACT else position
        # The parts of one tensor are one step, so none of them sees another's result.
        if entry.action is Action.COMPUTE:
            group = beside or entry.sources[:1]
        groups.setdefault(group, []).append(entry)
    return [*(_joined(group, beside) for group in groups.values()), *block.keyless_steps]


def _joined(entries: list[Entry], beside: tuple[str, ...]) -> Step:
    first = entries[0]
    if first.formulas:
        make = compute if first.action is Action.COMPUTE else derive
        step = make({entry.key: entry.formulas[0] for entry in entries})
        # New tensors take the place of the first source in the file's order.
        return replace(step, sources=tuple(dict.fromkeys(beside + step.sources)))
    sources = tuple(key for entry in entries for key in entry.sources)
    targets = tuple(key for entry in entries for key in entry.targets)
    return Step(first.action, sources, targets, arguments=first.arguments)
