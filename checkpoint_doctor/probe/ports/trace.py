"""Records how a model uses its weights in one forward pass, and what flows between its layers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from math import prod
from typing import Any, NamedTuple

import torch
from torch import nn

from ..running.inputs import Inputs, call, tensors_in
from ..running.layers import following, present_line
from ..running.marks import Mark, mark_of
from ..running.outputs import Outputs, outputs_in
from ..tensors import has_children, has_plain_values, memory_of
from .attention import AttentionClues, Clue
from .operations import Mode, Product, WeightViews, name_of, reads_no_values
from .terms import Dims
from .windows import WeightWindow

_MOST_ROWS = 4096
# A recurrent layer uses its weights at every step, and the first few tell all.
_MOST_USES_EACH = 64


@dataclass(eq=False)
class Use:
    """One operation's use of a weight."""

    window: WeightWindow
    # The mark of its input; None where only weights go in.
    mark: Mark | None
    # As in `Operand`. None for a `Product`, which the remaining fields describe.
    role: tuple[str, int] | None = None
    shape: Dims = ()
    bias: WeightWindow | None = None
    rows: torch.Tensor | None = None
    result: Mark | None = None
    # Sizes into which the result is cut before the next product: those of heads are among them.
    cuts: set[int] = field(default_factory=set)
    # The axes that the input's features had before they were flattened.
    features: Dims = ()


class LayerEvent(NamedTuple):
    """Values that go into a layer's product, or come out of a layer that has no others inside."""

    layer: str
    line: str
    mark: Mark
    # Set for a product.
    use: Use | None = None
    is_a_products_result: bool = False


class Trace(NamedTuple):
    uses: list[Use]
    events: list[LayerEvent]
    clues: list[Clue]
    outputs: Outputs


@cache
def _projection(width: int) -> torch.Tensor:
    return torch.randn(width, 4, generator=torch.Generator().manual_seed(0))


def rows_of(product: Product) -> torch.Tensor | None:
    """Mark each row of the input, since one model may take at once what the other takes in turn."""
    width = product.data.shape[-1]
    if len(product.shape) > 2 or not 0 < product.data.numel() <= _MOST_ROWS * width:
        return None
    return product.data.reshape(-1, width).float() @ _projection(width).to(product.data.device)


def share_rows(first: torch.Tensor | None, second: torch.Tensor | None, tolerance: float) -> bool:
    """Tell whether one input is a part of the other."""
    if first is None or second is None or len(first) == len(second):
        return False
    return has_rows(min(first, second, key=len), max(first, second, key=len), tolerance)


def has_rows(few: torch.Tensor, many: torch.Tensor, tolerance: float) -> bool:
    sample = few[:: max(1, len(few) // 4)]
    nearest = (sample[:, None] - many[None]).abs().amax(2).amin(1)
    return bool(nearest.max() <= tolerance * few.abs().max())


class _Recorder(Mode):
    def __init__(self, weights: Mapping[str, torch.Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.weights = WeightViews(weights)
        self.uses: list[Use] = []
        self.events: list[LayerEvent] = []
        self.clues = AttentionClues()
        self.running: list[str] = []
        self.counts: dict[WeightWindow, int] = {}
        # The latest product and its result, which is held so that no other takes its memory.
        self.latest: tuple[Use, torch.Tensor] | None = None
        self.shapes: list[Dims] = []

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if reads_no_values(func):
            result = func(*args, **(kwargs or {}))
            self.note_shapes(args[:1], result)
            return result
        product = self.weights.product(func, args)
        if product is not None:
            use = self.add_product(product)
            result = func(*args, **(kwargs or {}))
            use.result, self.latest = mark_of(result), (use, result)
            return result
        operands, data = self.weights.operands(func, (args, kwargs))
        if not operands:
            self.clues.note(func, args)
        mark = mark_of(data[0]) if operands and data else None
        for role, window in operands:
            self.add(Use(window, mark, role))
        result = func(*args, **(kwargs or {}))
        if self.latest and operands and adds_bias(func, data, self.latest[1]):
            use, window = self.latest[0], operands[0].window
            if use.bias is None and prod(window.size) == use.shape[0]:
                use.bias, use.result, self.latest = window, mark_of(result), (use, result)
        return result

    def add(self, use: Use) -> None:
        self.counts[use.window] = self.counts.get(use.window, 0) + 1
        if self.counts[use.window] <= _MOST_USES_EACH:
            self.uses.append(use)

    def add_product(self, product: Product) -> Use:
        mark, width = mark_of(product.data), prod(product.shape[1:])
        use = Use(product.window, mark, None, product.shape, product.bias)
        use.rows = rows_of(product)
        endings = (shape[at:] for shape in reversed(self.shapes) for at in range(len(shape) - 1))
        use.features = next((e for e in endings if prod(e) == width and min(e) > 1), ())
        self.add(use)
        if product.bias is not None:
            self.add(Use(product.bias, None, ("add", 0)))
        layer = self.running[-1] if self.running else ""
        self.events.append(LayerEvent(layer, present_line(), mark, use))
        return use

    def note_shapes(self, given: Any, result: Any) -> None:
        if any(self.weights.holds(t) or not has_plain_values(t) for t in tensors_in(given)):
            return
        self.shapes = [*self.shapes[-5:], *(tuple(t.shape) for t in tensors_in(given))]
        if self.latest is None:
            return
        use = self.latest[0]
        for tensor in tensors_in(result):
            if len(use.shape) > 2 and tensor.dim() >= 3:
                use.cuts.add(tensor.shape[-2])
            elif tensor.dim() > 3 or (tensor.dim() == 3 and tensor.shape[-1] < use.shape[1]):
                use.cuts.add(tensor.shape[-1])

    def leaves(self, name: str, layer: nn.Module, result: Any) -> None:
        if isinstance(result, torch.Tensor) and not has_children(layer):
            mark = mark_of(result)
            is_result = self.latest is not None and self.latest[0].result == mark
            self.events.append(LayerEvent(name, present_line(), mark, None, is_result))


def adds_bias(operation: Any, data: list[torch.Tensor], result: torch.Tensor) -> bool:
    """Some layers add their bias in an operation of its own."""
    return name_of(operation) == "add" and [memory_of(t) for t in data] == [memory_of(result)]


def record(model: nn.Module, weights: Mapping[str, torch.Tensor], inputs: Inputs) -> Trace:
    recorder = _Recorder(weights)
    with following(model, leaves=recorder.leaves) as recorder.running, recorder:
        outputs = outputs_in(call(model, inputs))
    return Trace(recorder.uses, recorder.events, recorder.clues.found, outputs)
