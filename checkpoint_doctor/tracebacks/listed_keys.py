"""Explains the keys and shapes that an error lists, by the conventions of `matching/`.

An error shows no key that fits, and no shape of a key that only one side has. So only the
conventions that go by names, or by the two shapes of one key, can be asked.
"""

from collections.abc import Iterator

from checkpoint_doctor.core.dtypes import DTYPES
from checkpoint_doctor.core.facts import Facts
from checkpoint_doctor.core.findings import Side
from checkpoint_doctor.core.index import Group, Tensor, View
from checkpoint_doctor.core.layout import Dims, contiguous_stride
from checkpoint_doctor.core.model import Described, ModelIndex, ModelTensor
from checkpoint_doctor.matching.adapter_kinds import other_kind
from checkpoint_doctor.matching.conventions import (
    empty_buffers,
    leftovers,
    lora,
    parametrized,
    resized,
    squeezed,
    ungathered,
)
from checkpoint_doctor.matching.fit import Fit, fit_weights
from checkpoint_doctor.matching.quantized import QuantizedWeights, has_quantized_names
from checkpoint_doctor.matching.renames import RenamedKeys, renamed_by_segments
from checkpoint_doctor.matching.unmatched import UnmatchedKeys, parts_of
from checkpoint_doctor.matching.weights import Weights
from checkpoint_doctor.tracebacks.answer import FIX, INSPECT, RUN, Answer, Blame
from checkpoint_doctor.tracebacks.differences import ListedKeys
from checkpoint_doctor.tracebacks.entries import whole_checkpoint

_BY_NAMES = (
    empty_buffers.claims,
    ungathered.claims,
    leftovers.claims,
    parametrized.claims,
    squeezed.claims,
    resized.claims,
)


def answer_for(found: ListedKeys) -> Answer:
    if answer := whole_checkpoint(found):
        return answer
    if kind := other_kind(found.unexpected):
        return Answer((kind,), Blame.LOADING, ("adapter-kind",), INSPECT)
    if has_quantized_names(found.unexpected) and not has_quantized_names(found.missing):
        return Answer((QuantizedWeights(encoding=None),), Blame.PAIRING, ("ignored-scales",))
    fit = _fit(found)
    explained: list[tuple[str, Facts]] = [
        (claim.rule, claim.facts) for claim in fit.claims if _is_shown(claim.facts, found)
    ]
    missing, unexpected = fit.missing, tuple(tensor.name for tensor in fit.unexpected)
    if not explained:
        missing, unexpected = found.missing, found.unexpected
    if renamed := renamed_by_segments(missing, unexpected):
        explained, missing, unexpected = [*explained, ("renamed-keys", renamed)], (), ()
    # Lists that are cut short need not show the same keys.
    rest = () if explained and found.is_elided else _unmatched(missing, unexpected)
    rules, facts = zip(*explained, *rest, strict=True)
    command = RUN
    prefix = facts[0].prefix if isinstance(facts[0], RenamedKeys) else None
    if prefix and len(facts) == 1 and not found.is_elided:
        command = f"{FIX} --rename {prefix}="
    return Answer(facts, Blame.PAIRING if explained else None, tuple(dict.fromkeys(rules)), command)


def _fit(found: ListedKeys) -> Fit:
    dtype = DTYPES["float32"]
    held: dict[str, Dims] = dict.fromkeys(found.unexpected, ())
    held |= {misfit.name: misfit.in_file for misfit in found.misfits}
    wanted: dict[str, Dims | None] = dict.fromkeys(found.missing)
    wanted |= {misfit.name: misfit.in_model for misfit in found.misfits}
    tensors = {
        name: Tensor(name, "", name, View(None, 0, shape, contiguous_stride(shape), dtype))
        for name, shape in held.items()
    }
    places = {
        name: ModelTensor(name, dtype, shape, None, parameter=name.endswith(("weight", "bias")))
        for name, shape in wanted.items()
    }
    # PEFT and diffusers list an adapter's keys alone, which says nothing of its base.
    lacks_a_base = found.missing and not any(map(lora.ADAPTER_KEYS.has, found.missing))
    conventions = (lora.claims, *_BY_NAMES) if lacks_a_base else _BY_NAMES
    model = Described(ModelIndex("", places))
    return fit_weights(Weights(Group(""), tensors), model, None, conventions=conventions)


def _is_shown(facts: Facts, found: ListedKeys) -> bool:
    """The keys that fit are not listed, so the model may have a wrapper's prefix too."""
    if not isinstance(facts, RenamedKeys):
        return True
    return facts.name in found.missing or (found.is_elided and bool(found.missing))


def _unmatched(
    missing: tuple[str, ...], unexpected: tuple[str, ...]
) -> Iterator[tuple[str, Facts]]:
    for rule, side, names in (
        ("missing-key", Side.MODEL, missing),
        ("unexpected-key", Side.FILE, unexpected),
    ):
        if names:
            yield rule, UnmatchedKeys(only_in=side, count=len(names), parts=parts_of(names))
