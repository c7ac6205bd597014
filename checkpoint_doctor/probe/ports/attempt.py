"""One forward pass of the new model, in which each weight gets its values when it is first used."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Sequence
from math import prod
from typing import Any, NamedTuple

import torch

from ..running.inputs import Inputs, call
from ..running.marks import mark_of
from ..running.outputs import Outputs, outputs_in
from .attention import AttentionClues
from .formulas import NewWeight, make
from .operations import Mode, Operand, Product, reads_no_values
from .options import TOLERANCE, FromRows, Menu, OldUses, Option, UsedWeights
from .sides import NewSide
from .terms import Term, zeros
from .trace import Use, adds_bias, rows_of
from .windows import WeightWindow


class Choice(NamedTuple):
    menu: Menu
    # The same for the same place in every repeated layer.
    place: Hashable
    # How many products had been shown to get the right input when it was made.
    level: int
    option: Option = None
    # Whether it follows the layer before, which makes the other options unlikely.
    is_repeat: bool = False


class _Stuck(BaseException):
    """Not an Exception, which the model's own code might catch."""


class PortAttempt(Mode):
    """Makes the `forced` choices, and after them the likeliest, for as long as inputs match."""

    def __init__(self, side: NewSide, old_uses: OldUses, forced: Sequence[Choice]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.side, self.old_uses, self.forced = side, old_uses, forced
        self.choices: list[Choice] = []
        # The choice at which it stopped, because no option was likely enough.
        self.open: Choice | None = None
        # The weight there, and its shape, if the old model has nothing that could make it.
        self.lacking: tuple[str, tuple[int, ...]] | None = None
        self.outputs: Outputs | None = None
        self.pieces: dict[str, dict[WeightWindow, Term]] = {}
        # Buffers that keep the values with which they were built.
        self.kept: set[str] = set()
        # The old uses whose input the new model has reproduced. They measure the progress.
        self.matches: set[Use] = set()
        self.used, self.clues = UsedWeights(), AttentionClues()
        # By `Choice.place`.
        self.last_options: dict[Hashable, Option] = {}
        self.latest: tuple[NewWeight, torch.Tensor] | None = None

    @property
    def level(self) -> int:
        """The number of products that got the right input."""
        return sum(use.role is None for use in self.matches)

    def run(self, inputs: Inputs) -> None:
        try:
            with self:
                self.outputs = outputs_in(call(self.side.model, inputs))
        except _Stuck:
            pass
        # The model ran with its own weights, so these must be wrong.
        except Exception:
            self.outputs = None

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if reads_no_values(func):
            return func(*args, **(kwargs or {}))
        operands, data = self.side.weights.operands(func, (args, kwargs))
        if not operands:
            self.clues.note(func, args)
        if all(self.has(operand.window) for operand in operands):
            return func(*args, **(kwargs or {}))
        product, made = self.side.weights.product(func, args), None
        if product is not None and not self.has(product.window):
            made = self.fill_product(product)
        elif self.latest and adds_bias(func, data, self.latest[1]):
            self.fill_bias(operands[0].window, self.latest[0].bias)
        for operand in operands:
            if not self.has(operand.window):
                self.fill_operand(operand, data, is_bias=product is not None)
        result = func(*args, **(kwargs or {}))
        if made is not None:
            self.latest = made._replace(bias=None) if product and product.bias else made, result
            old = made.result
            is_guess = self.choices[-1].menu.is_guess
            if is_guess and old and old.result and old.result.matches(mark_of(result), TOLERANCE):
                self.matches.add(old)
        return result

    def has(self, window: WeightWindow) -> bool:
        pieces = self.pieces.get(window.name, ())
        return window.name in self.kept or any(
            piece.is_whole or piece._replace(axes=window.axes) == window for piece in pieces
        )

    def put(self, window: WeightWindow, term: Term) -> None:
        self.pieces.setdefault(window.name, {})[window] = term
        self.side.install(window, term)

    def fill_product(self, product: Product) -> NewWeight | None:
        def menu() -> Menu:
            mark = mark_of(product.data)
            return self.old_uses.for_product(product, mark, rows_of(product), self.used)

        made = self.fill(product.window, menu)
        if made is not None and product.bias is not None:
            has_none = isinstance(self.choices[-1].option, FromRows)
            nothing = zeros(product.shape[:1]) if has_none else None
            self.fill_bias(product.bias, made.bias or nothing)
        return made

    def fill_bias(self, window: WeightWindow, bias: Term | None) -> None:
        if bias is not None and prod(window.size) == prod(bias.shape) and not self.has(window):
            self.put(window, window.stored(bias))

    def fill_operand(self, operand: Operand, data: list[torch.Tensor], *, is_bias: bool) -> None:
        def menu() -> Menu:
            mark = mark_of(data[0]) if data and not is_bias else None
            return self.old_uses.for_operand(operand, mark, self.used)

        self.fill(operand.window, menu)

    def fill(self, window: WeightWindow, menu_for: Callable[[], Menu]) -> NewWeight | None:
        if len(self.choices) < len(self.forced):
            choice = self.forced[len(self.choices)]
        else:
            choice = self.choose(window, menu_for())
        self.matches.update(filter(None, [choice.menu.match]))
        self.choices.append(choice)
        self.last_options[choice.place] = choice.option
        if choice.option is None:
            self.kept.add(window.name)
            self.side.restore(window.name)
            return None
        made = make(choice.menu, choice.option, window, self.used)
        self.put(made.window, made.term)
        return made

    def choose(self, window: WeightWindow, menu: Menu) -> Choice:
        self.matches.update(filter(None, [menu.match]))
        if window.name in self.side.constants:
            is_likely = menu.match is not None and not menu.is_guess
            keep: tuple[float, Option] = (0.5, None) if is_likely else (0, None)
            ranked = sorted([keep, *menu.options], key=lambda item: item[0])
            menu = menu._replace(options=ranked, is_guess=False)
        # Layers that share an input, as queries, keys and values do, differ by their turn.
        turn = sum(bool(c.menu.match) and c.menu.match is menu.match for c in self.choices[-256:])
        place = (re.sub(r"\d+", "", window.name), window.corner, turn, menu.is_guess)
        # A recurrent layer's first state is zero, so the product after it says nothing about it.
        level = self.level + (bool(menu.groups) and not menu.is_guess and menu.match is None)
        choice, options = Choice(menu, place, level), [option for _, option in menu.options]
        for option in self.expected(window, place, turn):
            if option in options:
                return choice._replace(option=option, is_repeat=True)
        if menu.is_guess or not options:
            self.open = choice
            self.lacking = None if options else (window.name, window.whole)
            raise _Stuck
        return choice._replace(option=options[0])

    def expected(self, window: WeightWindow, place: tuple[Any, ...], turn: int) -> list[Option]:
        """Return what the layer before did here; or, for one of many heads, the next rows."""
        if place in self.last_options:
            return [self.last_options[place]]
        recent = self.choices[len(self.choices) - turn :]
        alike = [c.option for c in recent if isinstance(c.place, tuple) and c.place[0] == place[0]]
        if not alike or not isinstance(last := alike[-1], FromRows):
            return []
        size = last.rows.parts[0].size
        moved = (
            tuple(p._replace(start=p.start + step, stop=p.stop + step) for p in last.rows.parts)
            for step in (size, 3 * size)
        )
        return [last._replace(rows=last.rows._replace(parts=parts)) for parts in moved]
