"""Plans a merge whose result computes what the PeftModel does."""

from collections import Counter
from dataclasses import dataclass, field, replace
from math import prod

from checkpoint_doctor.bundles.adapters.against_base import HEAD_CLASSES
from checkpoint_doctor.bundles.adapters.contents import Adapter, Entry, Layer, adapter_in
from checkpoint_doctor.bundles.adapters.placing import places_in
from checkpoint_doctor.bundles.pretrained.models import Pretrained, models_in
from checkpoint_doctor.core.dtypes import DType, Kind
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, Form, Tensor, tie_groups
from checkpoint_doctor.core.steps import Repair, Term, configure, derive, drop, formula, safe
from checkpoint_doctor.core.text import count_text, dims_text, list_text
from checkpoint_doctor.core.values import Values
from checkpoint_doctor.formats.safetensors import recorded_ties
from checkpoint_doctor.repair.merging.config import fields_after_merging
from checkpoint_doctor.repair.merging.formulas import merged_weight, scaled
from checkpoint_doctor.repair.merging.joining import as_joined
from checkpoint_doctor.repair.merging.ties import Tie, embedding_tie
from checkpoint_doctor.repair.plan import Change

_USE_PEFT = "Merge it with PEFT's merge_and_unload()"
# The architectures in which transformers uses Conv1D, and the layers that are of that class.
_WITH_CONV1D = ("gpt2", "openai-gpt", "imagegpt", "decision_transformer", "clvp")
_CONV1D_WEIGHTS = ("c_attn.weight", "q_attn.weight", "c_proj.weight", "c_fc.weight")


def merging(
    base: Checkpoint, adapter: Checkpoint, values: Values, dtype: DType | None
) -> tuple[list[Change], list[str]]:
    """`base` has been joined with the adapter. A wider `dtype` keeps more of each sum."""
    found = adapter_in(adapter)
    assert found is not None
    own = as_joined(found)
    keys = {entry.tensor.key for entry in own.entries}
    base = replace(base, tensors=[tensor for tensor in base.tensors if tensor.key not in keys])
    merge = _Merge(base, own, next(models_in(base), None), dtype)
    merge.locate(values)
    for entry in merge.adapter.saved():
        merge.substitute(entry, values)
    for name, layer in merge.adapter.layers().items():
        merge.add(name, layer)
    return merge.changes(), merge.notes


@dataclass(slots=True)
class _Merge:
    base: Checkpoint
    adapter: Adapter
    model: Pretrained | None
    dtype: DType | None
    # The base's tensors, also under the tied keys that its files leave out.
    tensors: dict[str, Tensor] = field(default_factory=dict)
    ties: list[Tie] = field(default_factory=list)
    places: dict[str, str] = field(default_factory=dict)
    # The adapter's tensors that take the place of the base's, and the sums, by the base's keys.
    replaced: dict[str, Tensor] = field(default_factory=dict)
    sums: dict[str, Term] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def refusal(self, problem: str, step: str) -> DoctorError:
        return DoctorError(f"{self.base.path}: {problem}. Nothing was written. {step}.")

    def locate(self, values: Values) -> None:
        self.tensors = {tensor.key: tensor for tensor in self.base.tensors}
        tie = embedding_tie(self.model, values) if self.model else None
        groups = [tuple(t.key for t in tied) for tied in tie_groups(list(self.tensors.values()))]
        groups += [(kept, dropped) for dropped, kept in recorded_ties(self.base).items()]
        self.ties = [tie] if tie else []
        self.ties += [Tie(keys, False) for keys in groups if not (tie and keys[0] in tie.keys)]
        for keys, _ in self.ties:
            self.tensors |= {key: self.tensors[keys[0]] for key in keys if key not in self.tensors}
        self.places = places_in(self.tensors, [entry.base_name for entry in self.adapter.entries])

    def substitute(self, entry: Entry, values: Values) -> None:
        key, shape = self.places.get(entry.base_name), entry.tensor.view.shape
        is_own_copy = self.adapter.config.saved_module(entry.base_name) is not None
        if key is None and not is_own_copy:
            raise self.lacks(entry.base_name)
        if key is not None and self.tensors[key].view.shape[1:] != shape[1:]:
            raise self.misfit(key, shape)
        key = key or entry.base_name
        tied = [other for tie in self.ties if key in tie.keys for other in tie.keys]
        # A tied tensor is saved under each of its names.
        twins = (self.replaced[other] for other in tied if other in self.replaced)
        tensor = next((t for t in twins if values.equal(t.view, entry.tensor.view)), entry.tensor)
        self.replaced[key] = tensor
        # PEFT copies a saved module. It loads anything else into the base's own, tied, tensor.
        if not is_own_copy or self.adapter.config.settings.get("ensure_weight_tying"):
            self.replaced = dict.fromkeys(tied, tensor) | self.replaced

    def source(self, key: str) -> Tensor:
        return self.replaced.get(key) or self.tensors[key]

    def add(self, name: str, layer: Layer) -> None:
        if (key := self.places.get(f"{name}.weight")) is None:
            raise self.lacks(f"{name}.weight")
        weight, own, config = self.source(key), layer.shape, self.adapter.config
        view = weight.view
        if weight.form is not Form.DENSE or not _is_precise(view.dtype):
            raise self.refusal(f"{key} is quantized ({view.dtype})", "Use the unquantized base")
        if own is None:
            raise self.refusal(f"{name} lacks a matching lora_A and lora_B", "Save it again")
        if own[2:] and own[0] == view.shape[0] and own[1] > view.shape[1]:
            raise self.refusal(f"{key} is of a grouped convolution", "Keep the adapter apart")
        turned = layer.is_embedding or (len(own) == 2 and self.is_turned(key, own))
        if view.shape != (own[::-1] if turned else own):
            raise self.misfit(key, own[::-1] if turned else own)
        scale = config.scale(name)
        self.sums[key] = merged_weight(weight.key, view.shape, layer, scale, turned=turned)
        if layer.bias is not None:
            if (bias := f"{key.removesuffix('weight')}bias") not in self.tensors:
                problem = f"the adapter has `lora_bias`, and there is no {bias} to add that to"
                raise self.refusal(problem, "Keep the adapter apart")
            self.sums[bias] = formula("add", self.source(bias).key, scaled(layer.bias.key, scale))

    def is_turned(self, key: str, shape: tuple[int, ...]) -> bool:
        """PEFT saves one `fan_in_fan_out` for all layers, and corrects it for each as it loads."""
        if shape[0] != shape[1]:
            return self.source(key).view.shape != shape
        if self.model is None or "auto_map" in self.model.settings:
            return bool(self.adapter.config.settings.get("fan_in_fan_out"))
        return self.model.settings.get("model_type") in _WITH_CONV1D and key.endswith(
            _CONV1D_WEIGHTS
        )

    def lacks(self, name: str) -> DoctorError:
        stem = name.removesuffix("weight")
        if stem + "in_proj_weight" in self.tensors or ".base_layer." in name:
            return self.refusal(f"{stem[:-1]} is an nn.MultiheadAttention", _USE_PEFT)
        if self.model and self.model.settings.get("quantization_config"):
            return self.refusal("the base is quantized", "Use the unquantized base")
        return self.refusal(
            f"the adapter changes {name}, which the base's files do not have",
            f"Use the base that it was trained on. If this is that base, and transformers renames "
            f"its layers while loading: {_USE_PEFT}",
        )

    def misfit(self, key: str, shape: tuple[int, ...]) -> DoctorError:
        own = dims_text(self.source(key).view.shape)
        problem = f"{key} is {own}, and the adapter needs {dims_text(shape)}"
        return self.refusal(problem, "Use the base that it was trained on")

    def changes(self) -> list[Change]:
        terms: dict[str, Term] = {key: t.key for key, t in self.replaced.items()} | self.sums
        present, parted = {tensor.key for tensor in self.base.tensors}, False
        for tie in self.ties:
            if not terms.keys().isdisjoint(tie.keys):
                parted |= self.settle(tie, terms, present)
        steps = [derive({key: self.rounded(key, term)}) for key, term in terms.items()]
        steps += [drop(entry.tensor.key) for entry in self.adapter.entries]
        action = f"merged the adapter into {count_text(len(terms), 'tensor')}"
        changes = [Change(safe(action, steps), None, tuple(terms))]
        if self.model is not None:
            shapes = {key: self.source(key).view.shape for key in terms}
            fields = fields_after_merging(self.model, self.adapter.config, shapes, parted=parted)
            changes += [Change(self.configuring(self.model, fields))] if fields else []
        return changes

    def configuring(self, model: Pretrained, fields: dict[str, object]) -> Repair:
        file = model.config.name
        return safe(f"set {list_text(fields)} in {file}", [configure(file, fields)])

    def settle(self, tie: Tie, terms: dict[str, Term], present: set[str]) -> bool:
        """Return whether the tie is broken. An adapter on one side leaves the other as it was."""
        config, first = self.adapter.config, tie.keys[0]
        own = {key: terms.get(key, self.tensors[first].key) for key in tie.keys}
        has_other_head = config.task in HEAD_CLASSES or config.task == "FEATURE_EXTRACTION"
        follows = first in terms and (config.settings.get("ensure_weight_tying") or has_other_head)
        if follows or len(set(own.values())) == 1:
            for key in tie.keys:
                terms.pop(key, None)
                if key in present:
                    terms[key], self.replaced[key] = own[first], self.source(first)
            return False
        if self.model is not None and not tie.can_part:
            raise self.refusal(
                f"the adapter changes one side of a tie ({list_text(tie.keys)}), which this "
                "architecture's config cannot undo",
                "Keep the adapter apart",
            )
        terms |= {key: term for key, term in own.items() if key not in present}
        self.notes.append(f"{list_text(tie.keys)} are not tied any more: the adapter parts them.")
        return True

    def rounded(self, key: str, term: Term) -> Term:
        if self.source(key).view.dtype.kind is not Kind.FLOAT:
            return term
        dtype = self.tensors[key].view.dtype if key in self.tensors else self.usual_dtype()
        if not _is_precise(dtype):
            raise self.refusal(f"{key} is quantized ({dtype})", "Use the unquantized base")
        if self.dtype is not None and self.dtype.size_bytes > dtype.size_bytes:
            dtype = self.dtype
        note = f"The sums are rounded to {dtype}, as in PEFT. --dtype float32 keeps more of them."
        if key in self.sums and dtype.size_bytes < 4 and note not in self.notes:
            self.notes.append(note)
        return formula("cast", term, dtype=dtype.name)

    def usual_dtype(self) -> DType:
        sizes = Counter[DType]()
        for tensor in self.tensors.values():
            sizes[tensor.view.dtype] += prod(tensor.view.shape)
        return max(sizes, key=sizes.__getitem__)


def _is_precise(dtype: DType) -> bool:
    return dtype.kind is Kind.FLOAT and dtype.size_bytes > 1
