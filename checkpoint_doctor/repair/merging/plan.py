"""Plans a merge whose result computes what the PeftModel does."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from checkpoint_doctor.bundles.adapters.contents import adapter_in
from checkpoint_doctor.bundles.pretrained.models import models_in
from checkpoint_doctor.core.dtypes import DTYPES, DType, Kind
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.steps import Repair, configure, derive, drop, formula, safe
from checkpoint_doctor.core.text import count_text, dims_text, list_text
from checkpoint_doctor.core.values import Values
from checkpoint_doctor.model.adaptable import BaseWorker, Structure
from checkpoint_doctor.repair.merging.config import TIE_FIELD, fields_after_merging, with_fields
from checkpoint_doctor.repair.merging.joining import as_joined
from checkpoint_doctor.repair.merging.rounding import Rounding, rounding_of
from checkpoint_doctor.repair.merging.structure import KEEP_APART, Base
from checkpoint_doctor.repair.merging.weights import MergedWeight, MergedWeights, is_precise


class Merge(NamedTuple):
    # The change to the weights comes first, then any to the config.
    repairs: list[Repair]
    keys: tuple[str, ...]
    notes: list[str]
    rounding: Rounding | None


def plan_merge(
    joined: Checkpoint,
    adapter: Checkpoint,
    values: Values,
    worker: BaseWorker,
    dtype: DType | None,
    *,
    writes_config: bool,
) -> Merge:
    """`joined` holds the base and the adapter. A wider `dtype` keeps more of each sum."""
    found = adapter_in(adapter)
    assert found is not None
    marked = as_joined(found)
    keys = {entry.tensor.key for entry in marked.entries}
    files = replace(joined, tensors=[t for t in joined.tensors if t.key not in keys])
    model = next((m for m in models_in(files) if m.is_transformers and not m.folder), None)
    base = Base(files, model, worker)
    structure, notes = base.structure_for(marked)
    weights = MergedWeights(base, structure, marked, values)
    weights.compute()
    fields, after = _config_for(weights)
    if TIE_FIELD in fields:
        if not writes_config:
            problem = "the adapter unties weights, which only a config.json can say"
            raise base.refusal(problem, "Give a folder as --out")
        notes.append(f"{list_text(_untied(weights, structure))} are not tied any more.")
    written = _by_key(weights, after)
    dtypes = _dtypes(base, written, dtype)
    steps = [
        derive({key: formula("cast", w.term, dtype=dtypes[key].name) if key in dtypes else w.term})
        for key, w in written.items()
    ]
    steps += [drop(entry.tensor.key) for entry in marked.entries]
    repairs = [safe(f"merged the adapter into {count_text(len(written), 'tensor')}", steps)]
    if fields and model:
        action = f"set {list_text(fields)} in {model.config.name}"
        if writes_config:
            repairs.append(safe(action, [configure(model.config.name, fields)]))
        else:
            notes.append(f"To load this file, also {action}, as a folder would.")
    sums = [(w, dtype or dtypes[key]) for key, w in written.items() if w.update]
    return Merge(repairs, tuple(written), notes, rounding_of(sums, joined))


def _untied(weights: MergedWeights, structure: Structure) -> list[str]:
    """Return names that `structure` ties, and to which the adapter gives different values."""
    ties: dict[str, list[str]] = {}
    for name in weights.tuned:
        ties.setdefault(structure.slots[name].tie, []).append(name)
    for tied in ties.values():
        is_changed = any(weights.tuned[name] != weights.loaded.get(name) for name in tied)
        if is_changed and len({weights.tuned[name].term for name in tied}) > 1:
            return tied
    return []


def _config_for(weights: MergedWeights) -> tuple[dict[str, object], Structure]:
    """Return the fields to set, and the model that is built with them."""
    base, before = weights.base, weights.structure
    fields: dict[str, object] = {}
    after, untied = before, _untied(weights, before)
    shapes = {
        name: weight.source.view.shape
        for name, weight in weights.tuned.items()
        if weight != weights.loaded.get(name)
    }
    if base.model and before.architecture:
        pairs = ((before.slots[name].shape, shape) for name, shape in shapes.items())
        rows = {old[0]: new[0] for old, new in pairs if old and new and old != new}
        fields = fields_after_merging(base.model, before.architecture, rows, untied=bool(untied))
        if rows or untied:
            after = base.rebuilt(before, with_fields(base.model.settings, fields))
    is_the_same_model = after.slots.keys() == before.slots.keys()
    if untied and (not is_the_same_model or before.computes_with_tie or _untied(weights, after)):
        problem = f"the adapter changes one side of a tie ({list_text(untied)})"
        raise base.refusal(f"{problem}, which no config can undo for this base", KEEP_APART)
    if not is_the_same_model:
        raise base.refusal("the adapter's sizes give the model other layers", KEEP_APART)
    for name, slot in after.slots.items():
        shape = shapes.get(name, before.slots[name].shape)
        if base.model and slot.shape != shape:
            raise base.refusal(
                f"the merged {name} would be {dims_text(shape)}, and the config would build it as "
                f"{dims_text(slot.shape)}",
                "Resize the base as for training, save it, and give that as --base",
            )
    return fields, after


def _by_key(weights: MergedWeights, after: Structure) -> dict[str, MergedWeight]:
    """Return what to write. Of the names that stay tied, the files need only one."""
    written = {}
    stored = {slot.tie for slot in after.slots.values() if slot.keys}
    for name, weight in weights.tuned.items():
        slot = after.slots[name]
        if slot.tie not in stored:
            if slot.new_key is None:
                raise weights.lacks(name)
            written[slot.new_key] = weight
            stored.add(slot.tie)
        elif weight != weights.loaded.get(name):
            written |= dict.fromkeys(slot.keys, weight)
    return written


def _dtypes(base: Base, written: dict[str, MergedWeight], wanted: DType | None) -> dict[str, DType]:
    """Each floating tensor keeps the base's dtype, unless another is wanted."""
    stored, sizes = {t.key: t.view.dtype for t in base.checkpoint.tensors}, Counter[DType]()
    for tensor in base.checkpoint.tensors:
        sizes[tensor.view.dtype] += tensor.view.numel
    dtypes, exact = {}, wanted if wanted and wanted.size_bytes > 4 else DTYPES["float32"]
    for key, weight in written.items():
        if weight.source.view.dtype.kind is Kind.FLOAT:
            dtype = stored.get(key) or max(sizes, key=sizes.__getitem__)
            if not is_precise(dtype):
                raise base.refusal(f"{key} is quantized ({dtype})", "Use the unquantized base")
            # The cast comes later, and must see exact sums to round them only once.
            dtypes[key] = exact if wanted else dtype
    return dtypes
