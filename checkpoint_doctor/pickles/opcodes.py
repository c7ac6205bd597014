"""The opcodes that are too rare for the parser's own loop."""

import codecs
from collections.abc import Callable

from checkpoint_doctor.pickles.machine import Machine
from checkpoint_doctor.pickles.nodes import (
    CallNode,
    Dict,
    Global,
    Mutation,
    Node,
    OldString,
    Persistent,
    Set,
    Style,
)

_Action = Callable[[Machine], object]


def _pushes(make: _Action) -> _Action:
    return lambda m: m.push(make(m))


def _protocol(m: Machine) -> None:
    m.result.protocol = m.number(1)
    if m.result.protocol > 5:
        raise ValueError(f"pickle protocol {m.result.protocol} does not exist")


def _pop(m: Machine) -> None:
    if not m.stack:
        m.pop_marked()
    else:
        m.discard([m.stack.pop()])


def _new_with_keywords(m: Machine) -> CallNode:
    function, arguments, keywords = m.pop_many(3)
    return CallNode(function, arguments, Style.NEW_WITH_KEYWORDS, keywords)


def _new(m: Machine) -> CallNode:
    function, arguments = m.pop_many(2)
    if type(function) not in (Global, CallNode, Persistent) or type(arguments) is not tuple:
        raise ValueError("an object lacks its class or its arguments")
    return CallNode(function, arguments, Style.NEW)


def _instance(items: list[Node]) -> CallNode:
    return CallNode(items[0], tuple(items[1:]), Style.INSTANCE)


def _dict(m: Machine) -> None:
    items = m.pop_marked()
    m.stack.append(Dict())
    m.change(Mutation.SET_ITEMS, items)


def _old_string(m: Machine, data: bytes) -> OldString:
    node = OldString(data)
    m.result.has_raw_strings |= not node.is_text
    return node


def _quoted_string(m: Machine) -> OldString:
    return _old_string(m, codecs.escape_decode(m.line()[1:-1])[0])


def _needs_outside_help(_: Machine) -> None:
    raise ValueError("it needs an extension code or a buffer from outside the file")


# code: (name, whether it is usual in protocol 2, what it does)
_RARE: dict[int, tuple[str, bool, _Action]] = {
    0x80: ("PROTO", True, _protocol),
    0x58: ("BINUNICODE", True, _pushes(lambda m: m.text(4))),
    0x4E: ("NONE", True, _pushes(lambda _: None)),
    0x88: ("NEWTRUE", True, _pushes(lambda _: True)),
    0x5D: ("EMPTY_LIST", True, _pushes(lambda _: [])),
    0x7D: ("EMPTY_DICT", True, _pushes(lambda _: Dict())),
    0x8F: ("EMPTY_SET", True, _pushes(lambda _: Set())),
    0x87: ("TUPLE3", True, _pushes(lambda m: tuple(m.pop_many(3)))),
    0x8A: ("LONG1", True, _pushes(lambda m: m.integer(1))),
    0x55: ("SHORT_BINSTRING", True, _pushes(lambda m: _old_string(m, m.take(m.number(1))))),
    0x63: ("GLOBAL", True, _pushes(Machine.find_by_lines)),
    0x81: ("NEWOBJ", True, _pushes(_new)),
    0x62: ("BUILD", True, lambda m: m.change(Mutation.BUILD, m.stack.pop())),
    0x61: ("APPEND", True, lambda m: m.change(Mutation.APPEND, m.pop_many(1))),
    0x65: ("APPENDS", True, lambda m: m.change(Mutation.APPEND, m.pop_marked())),
    0x73: ("SETITEM", True, lambda m: m.change(Mutation.SET_ITEMS, m.pop_many(2))),
    0x75: ("SETITEMS", True, lambda m: m.change(Mutation.SET_ITEMS, m.pop_marked())),
    0x90: ("ADDITEMS", False, lambda m: m.change(Mutation.ADD_ITEMS, m.pop_marked())),
    0x94: ("MEMOIZE", False, lambda m: m.remember(len(m.memo) + len(m.scattered_memo))),
    0x95: ("FRAME", False, Machine.frame),
    0x8C: ("SHORT_BINUNICODE", False, _pushes(lambda m: m.text(1))),
    0x8D: ("BINUNICODE8", False, _pushes(lambda m: m.text(8))),
    0x93: ("STACK_GLOBAL", False, _pushes(lambda m: m.find(*m.pop_many(2)))),
    0x43: ("SHORT_BINBYTES", False, _pushes(lambda m: m.binary(1))),
    0x42: ("BINBYTES", False, _pushes(lambda m: m.binary(4))),
    0x8E: ("BINBYTES8", False, _pushes(lambda m: m.binary(8))),
    0x96: ("BYTEARRAY8", False, _pushes(lambda m: m.binary(8, mutable=True))),
    0x54: ("BINSTRING", False, _pushes(lambda m: _old_string(m, m.take(m.number(4))))),
    0x8B: ("LONG4", False, _pushes(lambda m: m.integer(4))),
    0x91: ("FROZENSET", False, _pushes(lambda m: Set(m.pop_marked(), frozen=True))),
    0x92: ("NEWOBJ_EX", False, _pushes(_new_with_keywords)),
    0x30: ("POP", False, _pop),
    0x31: ("POP_MARK", False, lambda m: m.discard(m.pop_marked())),
    0x32: ("DUP", False, _pushes(lambda m: m.stack[-1])),
    0x49: ("INT", False, _pushes(Machine.decimal)),
    0x4C: ("LONG", False, _pushes(Machine.decimal)),
    0x46: ("FLOAT", False, _pushes(lambda m: float(m.line()))),
    0x53: ("STRING", False, _pushes(_quoted_string)),
    0x56: ("UNICODE", False, _pushes(lambda m: m.line().decode("raw-unicode-escape"))),
    0x6C: ("LIST", False, _pushes(Machine.pop_marked)),
    0x64: ("DICT", False, _dict),
    0x67: ("GET", False, _pushes(lambda m: m.recall(int(m.line())))),
    0x70: ("PUT", False, lambda m: m.remember(int(m.line()))),
    0x50: ("PERSID", False, _pushes(lambda m: m.persistent(m.line().decode("ascii")))),
    0x69: ("INST", False, _pushes(lambda m: _instance([m.find_by_lines(), *m.pop_marked()]))),
    0x6F: ("OBJ", False, _pushes(lambda m: _instance(m.pop_marked()))),
    **dict.fromkeys((0x82, 0x83, 0x84, 0x97, 0x98), ("EXT", False, _needs_outside_help)),
}


def run_rare(machine: Machine, code: int) -> None:
    if code not in _RARE:
        raise ValueError(f"{bytes([code])!r} is not an opcode")
    name, usual, action = _RARE[code]
    if not usual:
        machine.result.unusual_opcodes.add(name)
    action(machine)
