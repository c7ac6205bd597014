"""bitsandbytes' 4 bits: two codes a byte, a table of their 16 values, and a scale for each block.

The scales may in turn be codes of 8 bits, with a table, scales and an offset of their own.
"""

import json
import re
from collections.abc import Iterator
from math import prod
from typing import Any

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.steps import Term, formula
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.matching.claims import Claim
from checkpoint_doctor.matching.ledger import KeyLedger
from checkpoint_doctor.matching.quantized import (
    QuantizedWeights,
    dequantized,
    for_model,
    wants_plain,
)

_STATE = re.compile(r"(.*)\.quant_state\.bitsandbytes__(nf4|fp4)", re.S)
_LONGEST_STATE_BYTES = 4096


def _settings(state: Tensor) -> dict[str, Any]:
    """The tensor's bytes are a JSON object."""
    view = state.view
    data = view.storage.data if view.storage and view.readable and view.contiguous else None
    if data is None or view.size_bytes > _LONGEST_STATE_BYTES:
        return {}
    try:
        settings = json.loads(bytes(data.read(view.byte_range[0], view.size_bytes)))
    except (ValueError, RecursionError):
        return {}
    return settings if isinstance(settings, dict) else {}


def _scaled(codes: Term, table: Tensor, scales: Term, block: int, count: int) -> Term:
    each = formula(
        "slice", formula("repeat", scales, axis=0, times=block), axis=0, start=0, stop=count
    )
    return formula("multiply", formula("look_up", table.key, codes), each)


def _covers(scales: Tensor, block: object, count: int) -> bool:
    return type(block) is int and block > 0 and scales.view.shape == (-(-count // block),)


def _weight(ledger: KeyLedger, name: str, settings: dict[str, Any]) -> Term | None:
    """Return None unless every part is there and has the size that the settings promise."""
    shape, block = layout.as_dims(settings.get("shape")), settings.get("blocksize", 0)
    names = name, f"{name}.quant_map", f"{name}.absmax"
    if not shape or 0 in shape or not ledger.are_dense(names):
        return None
    (packed, table, absmax), count = (ledger.held[part] for part in names), prod(shape)
    if packed.view.size_bytes != (count + 1) // 2 or table.view.shape != (16,):
        return None
    scales: Term = absmax.key
    if absmax.view.dtype.kind is not Kind.FLOAT:
        inner = f"{name}.nested_quant_map", f"{name}.nested_absmax"
        inner_block, offset = settings.get("nested_blocksize", 0), settings.get("nested_offset")
        if not ledger.are_dense(inner) or not isinstance(offset, int | float):
            return None
        inner_table, inner_scales = (ledger.held[part] for part in inner)
        fits = absmax.view.dtype.name == "uint8" and inner_table.view.shape == (256,)
        if not (fits and _covers(inner_scales, inner_block, absmax.view.numel)):
            return None
        scales = _scaled(scales, inner_table, inner_scales.key, inner_block, absmax.view.numel)
        scales = formula("add", scales, formula("constant", values=offset))
    if not _covers(absmax, block, count):
        return None
    codes = formula("nibbles", formula("reshape", packed.key, shape=(-1,)))
    codes = formula("slice", codes, axis=0, start=0, stop=count)
    return formula("reshape", _scaled(codes, table, scales, block, count), shape=shape)


def claims(ledger: KeyLedger) -> Iterator[Claim]:
    moves, broken, kinds = [], [], set()
    for state in [name for name in ledger.extra if _STATE.fullmatch(name)]:
        name, _, kind = state.rpartition(".quant_state.bitsandbytes__")
        leaves = ("absmax", "quant_map", "nested_absmax", "nested_quant_map")
        parts = [
            n for n in (name, *(f"{name}.{leaf}" for leaf in leaves), state) if n in ledger.held
        ]
        wanted = ledger.model.tensors.get(name)
        # bitsandbytes' own layer saves these keys, and has no hook to load them.
        if (wanted and "4bit" in wanted.owner) or not wants_plain(ledger, name):
            broken += parts if wanted else []
        elif weight := _weight(ledger, name, _settings(ledger.held[state])):
            moves.append(
                ledger.move(parts, {name: for_model(ledger, name, weight, as_linear=True)})
            )
            kinds.add(kind)
        else:
            broken += parts
    yield from dequantized(ledger, moves, f"bitsandbytes' {list_text(sorted(kinds))}")
    if broken:
        yield Claim(
            rule="ignored-scales",
            moves=ledger.stuck(broken),
            facts=QuantizedWeights(encoding="bitsandbytes' 4 bits"),
            explains_error=True,
        )
