"""How many of a quantized weight's codes share one scale."""

import re
from collections.abc import Iterator, Mapping

from checkpoint_doctor.core.errors import ReadError
from checkpoint_doctor.core.index import Bundle
from checkpoint_doctor.core.jsontext import TextError
from checkpoint_doctor.core.layout import Dims

# A length of the codes, and the number of scales along it. The last block may be short.
Cut = tuple[int, int]
_USUAL_SIZES = {32, 64, 128, 256, 512, 1024}


def stated_blocks(bundle: Bundle | None) -> frozenset[Dims]:
    """Return the sizes in config.json: one number for groups, and one for each axis for blocks."""
    config = bundle.part("config.json") if bundle else None
    try:
        return frozenset(_sizes_in(config.settings() if config else None, False))
    except (TextError, ReadError):
        return frozenset()


def _sizes_in(section: object, is_quantizers: bool) -> Iterator[Dims]:
    for name, value in section.items() if isinstance(section, dict) else ():
        if name in ("weight_block_size", "block_structure", "group_size") and is_quantizers:
            sizes = value if isinstance(value, list) else str(value).split("x")
            if sizes and all(re.fullmatch("[1-9][0-9]{0,8}", str(size)) for size in sizes):
                yield tuple(map(int, sizes))
        elif "activations" not in name:
            yield from _sizes_in(value, is_quantizers or name == "quantization_config")


def _gives(block: int, cut: Cut) -> bool:
    return -(-cut[0] // block) == cut[1]


def plausible_sizes(cuts: set[Cut]) -> set[int]:
    """Return the sizes that give each length its count: one that divides all, or a usual one."""
    sizes = {size // count for size, count in cuts}
    sizes = {size for size in sizes if all(size * count == length for length, count in cuts)}
    sizes |= _USUAL_SIZES
    return {size for size in sizes if all(_gives(size, cut) for cut in cuts)}


def block_sizes(
    cuts: Mapping[int, Cut], rank: int, stated: frozenset[Dims], shared: set[int]
) -> dict[int, int] | None:
    """Return each cut axis's size, unless none or several fit. `shared` would suit every layer."""
    if not stated or not cuts:
        options = {axis: shared or plausible_sizes({cut}) for axis, cut in cuts.items()}
        is_settled = all(len(sizes) == 1 for sizes in options.values())
        return {axis: min(sizes) for axis, sizes in options.items()} if is_settled else None
    fitting = set()
    for block in stated:
        # A group runs along whichever one axis is cut.
        axes = cuts if len(block) == len(cuts) == 1 else range(rank - len(block), rank)
        sizes = dict(zip(axes, block, strict=True))
        if all(axis in sizes and _gives(sizes[axis], cut) for axis, cut in cuts.items()):
            fitting.add(tuple((axis, sizes[axis]) for axis in cuts))
    return dict(fitting.pop()) if len(fitting) == 1 else None
