"""Runs, in one step, the 30 or so opcodes that make an ordinary tensor.

They are nearly all of a large checkpoint's pickle, and taking them one by one costs as much as the
rest of `inspect --fast`. The stack and the memo end up as those opcodes would leave them.
"""

import re
import struct
from collections.abc import Callable
from functools import lru_cache

from checkpoint_doctor.core import limits
from checkpoint_doctor.pickles.machine import Machine
from checkpoint_doctor.pickles.nodes import Global, Node

# The run's two calls. Unlike others, they are made without a check of their arguments.
REBUILD, ORDERED_DICT = "torch._utils._rebuild_tensor_v2", "collections.OrderedDict"
_NUMBER = rb"(?:K.|M..|J....)"
_TUPLE = rb"(?:N(?:\x85|N(?:\x86|N\x87))|\(N{4,8}t)".replace(b"N", _NUMBER)
_RUN = re.compile(
    # After the outer MARK: the persistent id, of two memo entries, a key, another and a count;
    rb"\(h(.)h(.)X(.)\0\0\0([0-9]+)r(....)h(.)(%b)tr(....)Q" % _NUMBER
    # a number and two tuples of numbers;
    + rb"(%b)(%b)r(....)(%b)r(....)" % (_NUMBER, _TUPLE, _TUPLE)
    # a flag, and a call without arguments; then the call that takes all these.
    + rb"([\x88\x89])h(.)\)Rr(....)tr(....)Rr(....)",
    re.S,
).match
_NUMBERS = re.compile(_NUMBER, re.S).findall
_SLOTS = struct.Struct("<7I").pack
# A run counts as one opcode, so the limit on opcodes needs this to hold.
_MOST_MEMO_ENTRIES = limits.PICKLE_OPCODES // 4


def _numbers(opcodes: bytes) -> tuple[int, ...]:
    return tuple(int.from_bytes(n[1:], "little", signed=len(n) == 5) for n in _NUMBERS(opcodes))


@lru_cache(4096)
def _layout(count: bytes, start: bytes, shape: bytes, stride: bytes) -> tuple[Node, ...]:
    return *_numbers(count + start), _numbers(shape), _numbers(stride)


def take_shortcut(machine: Machine, at: int, call: Callable[[Node, Node], Node]) -> int:
    """Return the position after the run, or 0 if the bytes after this MARK are anything else."""
    found, memo, stack = _RUN(machine.data, at), machine.memo, machine.stack
    slot = len(memo)
    # From 256 entries on, every one-byte reference is to an entry that exists.
    if found is None or not stack or not 256 <= slot < _MOST_MEMO_ENTRIES or machine.scattered_memo:
        return 0
    # The single letters are the memo's slots, which a pickler numbers in order.
    tag, kind, length, key, a, place, count, b, start, shape, c, stride, d, flag, hook, e, f, g = (
        found.groups()
    )
    in_order = _SLOTS(slot, slot + 1, slot + 2, slot + 3, slot + 4, slot + 5, slot + 6)
    if length[0] != len(key) or b"".join((a, b, c, d, e, f, g)) != in_order:
        return 0
    function, hooks_class = stack[-1], memo[hook[0]]
    if not (type(function) is type(hooks_class) is Global):
        return 0
    if function.path != REBUILD or hooks_class.path != ORDERED_DICT:
        return 0
    key, (count, start, shape, stride) = key.decode(), _layout(count, start, shape, stride)
    identifier = (memo[tag[0]], memo[kind[0]], key, memo[place[0]], count)
    storage, hooks = machine.persistent(identifier), call(hooks_class, ())
    arguments = (storage, start, shape, stride, flag == b"\x88", hooks)
    stack[-1] = tensor = call(function, arguments)
    memo += (key, identifier, shape, stride, hooks, arguments, tensor)
    return found.end()
