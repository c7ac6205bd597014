"""Weights in fp8 or int8, with a scale for the whole tensor, for each channel or for each block."""

import re
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.keys import leaf_name
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.name_table import Name, NameTable
from checkpoint_doctor.core.steps import Term, formula
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.matching.blocks import block_sizes, plausible_sizes, stated_blocks
from checkpoint_doctor.matching.claims import Claim
from checkpoint_doctor.matching.ledger import KeyLedger
from checkpoint_doctor.matching.quantized import (
    QuantizedWeights,
    dequantized,
    for_model,
    holder,
    wants_plain,
)


class Scheme(NamedTuple):
    """The names of the codes and of their scales. `{}` is the plain weight's name in its layer."""

    codes: str
    scales: str
    source: str
    # Whether the scale is a row's largest value, which the code 127 stands for.
    is_maximum: bool = False


SCHEMES = (
    Scheme("{}", "{}_scale", "compressed-tensors, FBGEMM, ModelOpt"),
    # Despite its name, this multiplies too.
    Scheme("{}", "{}_scale_inv", "DeepSeek-V3, transformers' fine-grained fp8"),
    Scheme("{}", "scale_{}", "ComfyUI"),
    Scheme("{}", "scale", "DeepSeek's own inference code"),
    Scheme("{}", "scales", "gpt-fast"),
    Scheme("{}_int8", "{}_scale", "common in scripts"),
    Scheme("{}._data", "{}._scale", "quanto"),
    Scheme("{}", "SCB", "bitsandbytes' 8 bits", is_maximum=True),
)
# These go with the scales, and say nothing about the weights.
COMPANIONS = NameTable(
    Name(
        r"(input|output|activation)_(scale|zero_point)(_ub)?$",
        "input_scale",
        "scales of activations",
    ),
    Name(r"scale_input$", "scale_input", "ComfyUI"),
    Name(r"weight_format$", "weight_format", "bitsandbytes"),
)
# Signs of any other quantization.
SIGNS = NameTable(
    Name(r"scale", "weight_scale_2", "nearly every library"),
    Name(r"zero_point", "zero_point", "torch.ao"),
    Name(r"absmax", "weight.absmax", "bitsandbytes"),
    Name(r"^(SCB|weight_format)$", "SCB", "bitsandbytes' 8 bits"),
    Name(r"^(qweight|qzeros|g_idx)$", "qzeros", "GPTQ, AWQ"),
)


class _Layer(NamedTuple):
    name: str
    scheme: Scheme
    codes: Tensor
    scales: Tensor
    zero_points: Tensor | None
    # The shape of the scales, with as many axes as the codes.
    grid: Dims
    parts: list[str]


def _grid(codes: Dims, scales: Dims) -> Dims | None:
    if prod(scales) == 1:
        return (1,) * len(codes)
    if len(scales) < len(codes) and scales == codes[: len(scales)]:
        return scales + (1,) * (len(codes) - len(scales))
    if scales == codes[-1:]:
        return (1,) * (len(codes) - 1) + scales
    fits = len(scales) == len(codes) and all(0 < a <= b for a, b in zip(scales, codes, strict=True))
    return scales if fits else None


def _layers(ledger: KeyLedger) -> Iterator[_Layer]:
    by_layer: dict[str, list[str]] = {}
    for name in ledger.extra:
        by_layer.setdefault(holder(name), []).append(name)
    for stored, codes in ledger.held.items():
        dtype, path = codes.view.dtype, holder(stored)
        if dtype.size_bytes != 1 or not dtype.is_number or path not in by_layer:
            continue
        for scheme in SCHEMES:
            leaf = stored[len(path) :].removesuffix(scheme.codes.format(""))
            name, scale = path + leaf, path + scheme.scales.format(leaf)
            if stored != path + scheme.codes.format(leaf) or scale not in ledger.extra:
                continue
            scales, zeros = ledger.held[scale], ledger.extra.get(f"{name}_zero_point")
            parts = [stored, scale, *([f"{name}_zero_point"] if zeros else [])]
            others = [other for other in by_layer[path] if other not in parts]
            parts += filter(COMPANIONS.has, others)
            grid = _grid(codes.view.shape, scales.view.shape)
            # Unsigned codes without a zero point are packed, or have an offset that is not stated.
            understood = (
                (zeros.view.shape == scales.view.shape if zeros else dtype.name != "uint8")
                and not any(_is_unknown(other[len(path) :], leaf) for other in others)
                and scales.view.dtype.kind is Kind.FLOAT
                and _is_in_rows(ledger, f"{path}weight_format")
            )
            if grid and understood and codes.view.numel and ledger.are_dense(parts):
                yield _Layer(name, scheme, codes, scales, zeros, grid, parts)
            break


def _is_in_rows(ledger: KeyLedger, name: str) -> bool:
    """bitsandbytes may keep its codes in a GPU's tiles. It says so in a number, or once in text."""
    if (tensor := ledger.held.get(name)) is None:
        texts = (t for other, t in ledger.weights.group.others.items() if other.endswith(name))
        return all(text == "row" for text in texts)
    if ledger.values is None:
        return True
    summary = ledger.values.summary(tensor)
    return summary is not None and summary.all_zero


def _is_unknown(other: str, weight: str) -> bool:
    """Tell whether another key of the layer may bear on what the weight's codes mean."""
    if COMPANIONS.has(other):
        return False
    return other.startswith(weight) or (weight == "weight" and SIGNS.has(other))


def _blocked_axes(layer: _Layer) -> dict[int, tuple[int, int]]:
    sizes = enumerate(zip(layer.codes.view.shape, layer.grid, strict=True))
    return {axis: (size, count) for axis, (size, count) in sizes if 1 < count < size}


def _weight(layer: _Layer, stated: frozenset[Dims], shared: set[int]) -> Term | None:
    blocks = block_sizes(_blocked_axes(layer), len(layer.grid), stated, shared)
    if blocks is None:
        return None

    def spread(tensor: Tensor) -> Term:
        term = formula("reshape", tensor.key, shape=layer.grid)
        for axis, block in blocks.items():
            term = formula("repeat", term, axis=axis, times=block)
            term = formula("slice", term, axis=axis, start=0, stop=layer.codes.view.shape[axis])
        return term

    codes: Term = layer.codes.key
    if layer.zero_points:
        codes = formula(
            "add",
            codes,
            formula("multiply", spread(layer.zero_points), formula("constant", values=-1)),
        )
    weight = formula("multiply", codes, spread(layer.scales))
    return (
        formula("divide", weight, formula("constant", values=127))
        if layer.scheme.is_maximum
        else weight
    )


def _fits(ledger: KeyLedger, layer: _Layer) -> bool:
    """Codes that are packed several to a byte have fewer elements than the weight."""
    wanted = ledger.model.tensors.get(layer.name)
    if wanted is None:
        return leaf_name(layer.name) == "weight" and wants_plain(ledger, layer.name)
    return prod(wanted.shape or ()) == layer.codes.view.numel and wants_plain(ledger, layer.name)


def claims(ledger: KeyLedger) -> Iterator[Claim]:
    if not ledger.extra:
        return
    layers = [layer for layer in _layers(ledger) if _fits(ledger, layer)]
    shared = plausible_sizes({s for layer in layers for s in _blocked_axes(layer).values()})
    stated = stated_blocks(ledger.weights.bundle if layers else None)
    moves, taken = [], set[str]()
    for layer in layers:
        if weight := _weight(layer, stated, shared):
            weight = for_model(ledger, layer.name, weight, as_linear=layer.scheme.is_maximum)
            moves.append(
                ledger.move((p for p in layer.parts if p not in taken), {layer.name: weight})
            )
            taken.update(layer.parts)
    dtypes = dict.fromkeys(layer.codes.view.dtype.name for layer in layers)
    yield from dequantized(ledger, moves, list_text(dtypes))
    if names := _other_quantized_keys(ledger):
        yield Claim(
            rule="ignored-scales",
            moves=ledger.stuck(names),
            facts=QuantizedWeights(encoding=None),
            explains_error=True,
        )


def _other_quantized_keys(ledger: KeyLedger) -> list[str]:
    """Return quantized weights that the model takes for plain ones, and what goes with them."""
    foreign = ledger.foreign()
    packed_layers = {
        holder(name)
        for name, tensor in foreign.items()
        if tensor.view.dtype.size_bytes == 1 or name.endswith(("qweight", "_packed", "zero_point"))
    }
    weights = {}
    for name in (name for name in foreign if SIGNS.has(leaf_name(name))):
        stem = re.sub(r"[._]*(scale.*|zero_point|absmax)$", "", name)
        for weight in (stem, f"{holder(name)}weight"):
            wanted, held = ledger.model.tensors.get(weight), ledger.held.get(weight)
            packed = weight in ledger.missing and holder(name) in packed_layers
            narrow = held is not None and held.view.dtype.size_bytes == 1
            if wanted is not None and wanted.dtype.size_bytes > 1 and (packed or narrow):
                weights[weight] = holder(name)
    # A packed layer keeps its weight, and often its bias, under names of its own.
    layers = set(weights.values())
    others = (*ledger.extra, *ledger.missing, *ledger.other_entries)
    return list(dict.fromkeys([*weights, *(name for name in others if holder(name) in layers)]))
