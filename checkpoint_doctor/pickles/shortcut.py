"""Runs, in one step, the 28 or so opcodes that make the arguments of an ordinary tensor.

They are nearly all of a large checkpoint's pickle, and taking them one by one costs as much as the
rest of `inspect --fast`. The stack and the memo end up as those opcodes would leave them.
"""

import re
import struct
from collections.abc import Callable
from functools import lru_cache

from checkpoint_doctor.core import limits
from checkpoint_doctor.pickles.machine import Machine
from checkpoint_doctor.pickles.nodes import Node

_NUMBER = rb"(?:K.|M..|J....)"
_TUPLE = rb"(?:N\x85|NN\x86|NNN\x87|\(N{4,8}t)".replace(b"N", _NUMBER)
_RUN = re.compile(
    # After the outer MARK: the persistent id, of two memo entries, a key, another and a count;
    rb"\(h(.)h(.)X(.)\0\0\0([0-9]+)r(....)h(.)(%b)tr(....)Q" % _NUMBER
    # a number and two tuples of numbers;
    + rb"(%b)(%b)r(....)(%b)r(....)" % (_NUMBER, _TUPLE, _TUPLE)
    # a flag, and a call without arguments.
    + rb"([\x88\x89])h(.)\)Rr(....)t",
    re.S,
).match
_NUMBERS = re.compile(_NUMBER, re.S).findall
_SLOTS = struct.Struct("<5I").pack
# A run counts as one opcode, so the limit on opcodes needs this to hold.
_MOST_MEMO_ENTRIES = limits.PICKLE_OPCODES // 4


@lru_cache(4096)
def _numbers(opcodes: bytes) -> tuple[int, ...]:
    return tuple(int.from_bytes(n[1:], "little", signed=len(n) == 5) for n in _NUMBERS(opcodes))


def take_shortcut(machine: Machine, at: int, call: Callable[[Node, Node], Node]) -> int:
    """Return the position after the run, or 0 if the bytes after this MARK are anything else."""
    found, memo = _RUN(machine.data, at), machine.memo
    slot = len(memo)
    # From 256 entries on, every one-byte reference is to an entry that exists.
    if found is None or not 256 <= slot < _MOST_MEMO_ENTRIES or machine.scattered_memo:
        return 0
    tag, kind, length, digits, a, place, count, b, start, shape, c, stride, d, flag, hook, e = (
        found.groups()
    )
    in_sequence = a + b + c + d + e == _SLOTS(slot, slot + 1, slot + 2, slot + 3, slot + 4)
    if length[0] != len(digits) or not in_sequence:
        return 0
    key, sizes, steps = digits.decode(), _numbers(shape), _numbers(stride)
    identifier = (memo[tag[0]], memo[kind[0]], key, memo[place[0]], _numbers(count)[0])
    outside, hooks = machine.persistent(identifier), call(memo[hook[0]], ())
    memo += (key, identifier, sizes, steps, hooks)
    machine.stack.append((outside, _numbers(start)[0], sizes, steps, flag == b"\x88", hooks))
    return found.end()
