"""Works out what one round of steps does to each tensor and entry of an index."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, Form, GroupKind, Tensor, View
from checkpoint_doctor.core.keys import is_under, join_key
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.steps import Action, Step, Term, formula
from checkpoint_doctor.formats.pickled.edit import Edits
from checkpoint_doctor.matching.names import rename_modules
from checkpoint_doctor.repair.bind import bind
from checkpoint_doctor.values.computed import operand_of, stored
from checkpoint_doctor.values.expression import Operand


class StepError(DoctorError):
    """A step cannot be applied to `key`. A recipe finds its line by that."""

    def __init__(self, path: str, key: str, problem: str) -> None:
        super().__init__(path, key, problem)
        self.key = key

    def __str__(self) -> str:
        return "{}: {} {}".format(*self.args)


def edits_for(
    checkpoint: Checkpoint, steps: Sequence[Step], untrained: Mapping[str, View]
) -> Edits:
    return _Round(checkpoint, untrained).edits_for(steps)


class _Round:
    def __init__(self, checkpoint: Checkpoint, untrained: Mapping[str, View]) -> None:
        self.checkpoint = checkpoint
        self.untrained = untrained
        self.edits = Edits()
        # A key names more than one tensor only where a dict repeats its items as attributes.
        self.by_key: dict[str, list[Tensor]] = {}
        for tensor in checkpoint.tensors:
            self.by_key.setdefault(tensor.key, []).append(tensor)
        # Each tensor after the steps that change it where it stands.
        self.changed: dict[Tensor, Tensor] = {}
        # Equal expressions get one storage, which keeps ties.
        self.views: dict[tuple[Operand, Dims | None], View] = {}

    def edits_for(self, steps: Sequence[Step]) -> Edits:
        self.lay_out([step for step in steps if step.action is Action.LAY_OUT])
        for step in steps:
            if step.in_place and step.action is not Action.LAY_OUT:
                self.change_in_place(step)
        self.edits.successors = {old: [new] for old, new in self.changed.items()}
        moving = [step for step in steps if step.changes_keys]
        for step in moving:
            if step.removes_sources:
                self.take_sources(step)
        renames: dict[str, dict[str, str]] = {}
        for step in moving:
            if step.action is Action.RENAME:
                self.rename(step.sources[0], step.targets[0], renames)
            elif step.action is Action.COMPUTE:
                self.add_targets(step)
        self.derive([step for step in moving if step.action is Action.DERIVE])
        for path, names in renames.items():
            if (modules := self.checkpoint.groups[path].modules) is not None:
                moves = rename_modules(modules, names)
                self.edits.modules[path] = {new: modules[old] for new, old in moves.items()}
        if moving:
            self.refuse_collisions()
        return self.edits

    def refusal(self, key: str, problem: str) -> StepError:
        return StepError(self.checkpoint.path, key, problem)

    def original(self, key: str) -> Tensor:
        if key not in self.by_key:
            raise self.refusal(key, "is not a tensor of the file, and a step needs it.")
        return self.by_key[key][0]

    def current(self, key: str) -> Tensor:
        return self.changed.get(tensor := self.original(key), tensor)

    def bound(self, key: str, term: Term) -> Operand:
        try:
            return bind(term, self.current, self.untrained)
        except (ValueError, OverflowError) as error:
            raise self.refusal(key, f"cannot be computed: {error}.") from error

    def own_storage(self, operand: Operand, stride: Dims | None = None) -> View:
        if (operand, stride) not in self.views:
            self.views[operand, stride] = stored(operand, stride)
        return self.views[operand, stride]

    def view_for(self, operand: Operand) -> View:
        """Values that lie in the file just as they are wanted need no new storage."""
        if not isinstance(operand, View) or operand.storage is None or not operand.contiguous:
            return self.own_storage(operand)
        is_whole = operand.size_bytes == operand.storage.size_bytes
        return operand if is_whole else self.own_storage(operand)

    def lay_out(self, steps: list[Step]) -> None:
        strides: dict[View, Dims | None] = {}
        for step in steps:
            strides.setdefault(self.original(*step.sources).view, step.argument("stride"))
        for tensor in self.checkpoint.tensors if steps else ():
            if tensor.form is Form.DENSE and tensor.view in strides:
                view = self.own_storage(operand_of(tensor.view), strides[tensor.view])
                self.changed[tensor] = replace(tensor, view=view)
                self.edits.refitted.add(tensor)

    def change_in_place(self, step: Step) -> None:
        (key,) = step.sources
        if step.action is Action.CAST:
            old = self.current(key).view
            is_permuted = not old.contiguous and layout.is_dense(old.shape, old.stride)
            cast = self.bound(key, formula("cast", key, dtype=step.argument("dtype")))
            view = self.own_storage(cast, old.stride if is_permuted else None)
            self.edits.refitted.update(self.by_key[key])
        else:
            view = self.view_for(self.bound(key, *step.formulas))
            self.edits.refitted.difference_update(self.by_key[key])
        self.changed |= {tensor: replace(tensor, view=view) for tensor in self.by_key[key]}

    def entry(self, key: str) -> tuple[str, str]:
        path, name = self.place_for(key)
        if name not in self.checkpoint.groups[path].others:
            raise self.refusal(key, "is not in the file, and a step needs it.")
        return path, name

    def take_sources(self, step: Step) -> None:
        for key in step.sources:
            if key not in self.by_key:
                self.edits.entries[self.entry(key)] = None
            for tensor in self.by_key.get(key, ()):
                if tensor.group is not None or step.action is not Action.RENAME:
                    self.edits.successors[tensor] = []

    def place_for(self, key: str, beside: Tensor | None = None) -> tuple[str, str]:
        """Split a key into the path of a dict and a name, which may have slashes of its own."""
        groups, path = self.checkpoint.groups, key
        if beside is not None and beside.group is not None and is_under(key, beside.group):
            path = beside.group
        else:
            while (path := path.rpartition("/")[0]) and path not in groups:
                pass
        if path not in groups or groups[path].kind is not GroupKind.MAPPING:
            raise self.refusal(
                key,
                "would be part of a saved object or list, whose names cannot be changed. "
                "Add --extract.",
            )
        return path, key[len(path) + bool(path) :]

    def rename(self, old: str, new: str, renames: dict[str, dict[str, str]]) -> None:
        if old not in self.by_key:
            path, name = self.entry(old)
            self.edits.entries[path, name] = new[len(path) + bool(path) :]
            return
        tensor = self.current(old)
        path, name = self.place_for(new, tensor)
        if path == tensor.group:
            renames.setdefault(path, {})[tensor.name] = name
        self.put(replace(tensor, key=new, group=path, name=name), self.original(old))

    def put(self, tensor: Tensor, beside: Tensor | None) -> None:
        if beside is None or beside.group != tensor.group:
            self.edits.added.append(tensor)
        else:
            self.edits.successors.setdefault(beside, [beside]).append(tensor)

    def new_tensor(self, key: str, view: View, like: Tensor | None) -> Tensor:
        tensor = Tensor(key, *self.place_for(key, like), view)
        if like is None:
            return tensor
        learnt = like.requires_grad and view.dtype.kind is Kind.FLOAT
        return replace(tensor, device=like.device, requires_grad=learnt, shard=like.shard)

    def add_targets(self, step: Step) -> None:
        beside = self.original(step.sources[0]) if step.sources else None
        for key, term in zip(step.targets, step.formulas, strict=True):
            self.put(self.new_tensor(key, self.view_for(self.bound(key, term)), beside), beside)

    def derive(self, steps: list[Step]) -> None:
        homes = {
            tensor.key: old
            for old in (self.checkpoint.tensors if steps else ())
            for tensor in self.edits.successors.get(old, [old])
            if tensor.group is not None
        }
        for step in steps:
            beside = self.original(step.sources[0]) if step.sources else None
            for key, term in zip(step.targets, step.formulas, strict=True):
                tensor = self.derived(key, term, beside)
                if (old := homes.get(key)) is None:
                    self.put(tensor, beside)
                    continue
                self.edits.refitted.discard(old)
                self.edits.successors[old] = [
                    replace(tensor, handle=t.handle, shard=t.shard) if t.key == key else t
                    for t in self.edits.successors.get(old, [old])
                ]

    def derived(self, key: str, term: Term, beside: Tensor | None) -> Tensor:
        if isinstance(term, str):
            path, name = self.place_for(key, beside)
            return replace(self.current(term), key=key, group=path, name=name)
        operand = self.bound(key, term)
        view = operand if isinstance(operand, View) else self.own_storage(operand)
        return self.new_tensor(key, view, beside)

    def refuse_collisions(self) -> None:
        edits, groups = self.edits, self.checkpoint.groups
        before = [(t.group, t.name) for t in self.checkpoint.tensors]
        after = [
            (new.group, new.name)
            for old in self.checkpoint.tensors
            for new in edits.successors.get(old, [old])
        ]
        after += [(tensor.group, tensor.name) for tensor in edits.added]
        for path in {group for group, _ in after}.intersection(groups):
            entries = [(path or "", name) for name in groups[path or ""].others]
            before += entries
            after += [(p, new) for p, n in entries if (new := edits.entries.get((p, n), n))]
        had = Counter(before)
        for (group, name), count in Counter(after).items():
            if group is not None and count > max(1, had[group, name]):
                raise self.refusal(
                    join_key(group, name),
                    "would be the name of two entries. Choose another name, or leave one out with "
                    "--drop.",
                )
