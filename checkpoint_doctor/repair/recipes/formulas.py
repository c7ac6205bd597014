"""Formulas as text, such as `reshape(a.weight, shape=[4, -1])`. Nothing in one is ever run."""

import inspect
import re
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.steps import FRESH, Formula, Term, fresh
from checkpoint_doctor.core.text import list_text, shorten, suggestion
from checkpoint_doctor.repair.recipes.key_patterns import escaped, pattern_of
from checkpoint_doctor.values.operations.registry import OPERATIONS

_WORD = r"(?:[^\s,()\[\]='\"{}]|\{[^{}]*+\})++"
_TOKEN = re.compile(rf"""{_WORD}|'[^']*+'|"[^"]*+"|\S""")
_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]+")
_FRACTION = re.compile(r"[+-]?(?:(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:e[+-]?[0-9]+)?|inf|nan)")
_BOOLEANS = {"true": True, "false": False}
_KINDS = {int: "a whole number", float: "a number", str: "a word", bool: "true or false"}


def formula_text(term: Term) -> str:
    if isinstance(term, str):
        return term if re.fullmatch(_WORD, term) else f"'{term}'"
    given = (f"{name}={_value_text(value)}" for name, value in term.arguments)
    return f"{term.operation}({', '.join([*map(formula_text, term.operands), *given])})"


def _value_text(value: object) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_value_text, value))}]"
    if not isinstance(value, str):
        return str(value).lower()
    is_bare = re.fullmatch(r"[A-Za-z][\w.]*", value) and _value_of(value) == value
    return value if is_bare else f"'{escaped(value)}'"


def _value_of(token: str) -> object:
    if _WHOLE_NUMBER.fullmatch(token):
        if len(token) > 20 or abs(int(token)) > limits.INT64_MAX:
            raise ValueError(f"{shorten(token, 30)} is too large")
        return int(token)
    if _FRACTION.fullmatch(token):
        return float(token)
    if token.lower() in _BOOLEANS:
        return _BOOLEANS[token.lower()]
    pattern = pattern_of(_unquoted(token))
    if pattern.blanks:
        raise ValueError(f"only keys may have blanks, and `{shorten(token, 40)}` is an argument")
    return pattern.filled({})


def _unquoted(token: str) -> str:
    return token[1:-1] if token[0] in "'\"" else token


def parse_formula(text: str) -> Term:
    """ValueError says what is wrong with the text."""
    reader = _Reader(text)
    term = reader.term(0)
    reader.expect("", "the end of the formula")
    return term


class _Reader:
    def __init__(self, text: str) -> None:
        # In reverse, with empty ones for the end.
        self.tokens = ["", "", *reversed(_TOKEN.findall(text))]

    def unexpected(self, wanted: str) -> ValueError:
        found = f"has `{shorten(self.tokens[-1], 40)}`" if self.tokens[-1] else "ends"
        return ValueError(f"the formula {found} where {wanted} should be")

    def takes(self, token: str) -> bool:
        if found := self.tokens[-1] == token:
            self.tokens.pop()
        return found

    def expect(self, token: str, wanted: str) -> None:
        if not self.takes(token):
            raise self.unexpected(wanted)

    def word(self, wanted: str) -> str:
        if len(self.tokens[-1]) < 2 and not re.fullmatch(_WORD, self.tokens[-1]):
            raise self.unexpected(wanted)
        return self.tokens.pop()

    def term(self, depth: int) -> Term:
        if depth > limits.RECIPE_DEPTH:
            raise ValueError(f"the formula nests past the limit of {limits.RECIPE_DEPTH} levels")
        word = self.word("a key or an operation")
        if not self.takes("("):
            return _unquoted(word)
        operands, arguments = list[Term](), dict[str, object]()
        while not self.takes(")"):
            if self.tokens[-2] != "=":
                operands.append(self.term(depth + 1))
            elif (name := self.word("an argument's name")) in arguments:
                raise ValueError(f"{name} is given twice")
            else:
                self.tokens.pop()
                arguments[name] = self.value()
            if self.tokens[-1] != ")":
                self.expect(",", "a comma or `)`")
        _check_call(word, operands, arguments)
        return Formula(word, tuple(operands), tuple(arguments.items()))

    def value(self) -> object:
        if not self.takes("["):
            return _value_of(self.word("a value"))
        items = []
        while not self.takes("]"):
            items.append(_value_of(self.word("a number")))
            if self.tokens[-1] != "]":
                self.expect(",", "a comma or `]`")
        return tuple(items)


@cache
def _signature(operation: str) -> inspect.Signature:
    return inspect.signature(fresh if operation == FRESH else OPERATIONS[operation])


def _check_call(operation: str, operands: list[Term], arguments: dict[str, object]) -> None:
    known = [*OPERATIONS, FRESH]
    if operation not in known:
        advice = suggestion(operation[:40], known) or f" There are {list_text(known, len(known))}"
        raise ValueError(f"`{shorten(operation, 40)}` is not an operation.{advice}")
    parameters = _signature(operation).parameters.values()
    named = {p.name: p for p in parameters if p.kind is p.KEYWORD_ONLY or operation == FRESH}
    least = sum(p.name not in named and p.kind is not p.VAR_POSITIONAL for p in parameters)
    is_open = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    shown = [*["KEY"] * least, *(["..."] if is_open else []), *(f"{name}=" for name in named)]
    usage = f"Write {operation}({', '.join(shown)})"
    for name, value in arguments.items():
        if name not in named:
            raise ValueError(f"{operation} has no argument `{shorten(name, 40)}`. {usage}")
        if not _fits(value, wanted := named[name].annotation):
            given = shorten(_value_text(value), 40)
            raise ValueError(f"in {operation}, {name} takes {_kind_text(wanted)}, not {given}")
    if lacking := [n for n, p in named.items() if p.default is p.empty and n not in arguments]:
        raise ValueError(f"{operation} lacks {list_text(lacking)}. {usage}")
    if len(operands) < least or (len(operands) > least and not is_open):
        raise ValueError(f"{operation} is given the wrong number of tensors. {usage}")


def _fits(value: object, kind: Any) -> bool:
    if isinstance(kind, UnionType):
        return any(_fits(value, option) for option in get_args(kind))
    if get_origin(kind) is tuple:
        return isinstance(value, tuple) and all(_fits(item, get_args(kind)[0]) for item in value)
    return type(value) is kind or (kind is float and type(value) in (int, bool))


def _kind_text(kind: Any) -> str:
    if isinstance(kind, UnionType):
        return " or ".join(
            _kind_text(option) for option in get_args(kind) if option is not type(None)
        )
    return _KINDS.get(kind, "a list such as [1, 0]")
