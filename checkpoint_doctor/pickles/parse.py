"""A pickle machine that builds a graph instead of objects.

Python's own unpickler cannot do this job, even with stand-in classes: a nine-byte memo index
makes it allocate gigabytes, and hashing a deeply nested key crashes it.
"""

import struct
from collections.abc import Callable, Iterator
from itertools import chain

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import malformed, over_limit
from checkpoint_doctor.core.source import ByteSource
from checkpoint_doctor.pickles.calls import check_call
from checkpoint_doctor.pickles.machine import Machine
from checkpoint_doctor.pickles.nodes import (
    Blob,
    CallNode,
    Global,
    Node,
    Persistent,
    Pickle,
    text_of,
)
from checkpoint_doctor.pickles.opcodes import run_rare
from checkpoint_doctor.pickles.shortcut import ORDERED_DICT, REBUILD, take_shortcut

_MakeCall = Callable[[Node, Node], Node]
_U32 = struct.Struct("<I").unpack_from
_I32 = struct.Struct("<i").unpack_from
_F64 = struct.Struct(">d").unpack_from
# Few pickles take more turns than this, so few pay for a count of their opcodes.
_TURNS_BEFORE_COUNTING = 250_000


def parse(
    source: ByteSource,
    start: int = 0,
    persistent: Callable[[Node], Node] = Persistent,
    call: _MakeCall = CallNode,
) -> Pickle:
    """Parse the pickle that begins at `start`. Raises DamageError if there is none.

    `persistent` makes the node for a persistent id, and `call` the one for a function call.
    """
    machine = Machine(source, start, persistent)

    def checked_call(function: Node, arguments: Node) -> Node:
        path = function.path if type(function) is Global else ""
        # A large pickle is little else than two calls for each tensor.
        if path != REBUILD and (path != ORDERED_DICT or arguments != ()):
            if path == "_codecs.encode" and (blob := _long_bytes(arguments)) is not None:
                return blob
            check_call(function, arguments)
            if path == "torch.device":
                machine.result.devices.add(text_of(arguments[0]) or "")
        return call(function, arguments)

    try:
        return _run(machine, call, checked_call)
    except (IndexError, KeyError, ValueError, TypeError, struct.error) as error:
        if machine.offset > source.size_bytes:
            raise machine.ended() from error
        cause = str(error) if type(error) is ValueError else "an opcode lacks its operands"
        template = "The pickle is invalid near byte {offset_bytes:,}: {cause}."
        raise malformed(template, offset_bytes=machine.offset, cause=cause) from error


def _long_bytes(arguments: Node) -> Blob | None:
    from checkpoint_doctor.pickles.long_bytes import Spelt

    first = arguments[0] if type(arguments) is tuple and len(arguments) == 2 else None
    is_spelt = type(first) is Blob and isinstance(first.data, Spelt)
    return first if is_spelt and text_of(arguments[1]) == "latin1" else None


def _turns(machine: Machine) -> Iterator[range]:
    """Yield turns for the parser's loop, until the pickle proves to have too many opcodes."""
    yield range(_TURNS_BEFORE_COUNTING)
    if not _is_too_long(machine.source, machine.start):
        yield range(limits.PICKLE_OPCODES - _TURNS_BEFORE_COUNTING)
    raise over_limit("The number of opcodes in the pickle", limits.PICKLE_OPCODES)


def _is_too_long(source: ByteSource, start: int) -> bool:
    if source.size_bytes - start <= limits.PICKLE_OPCODES:
        return False
    from checkpoint_doctor.pickles.count import has_more_opcodes

    return has_more_opcodes(source, start, limits.PICKLE_OPCODES)


def _run(machine: Machine, call: _MakeCall, checked_call: _MakeCall) -> Pickle:  # noqa: C901
    """One flat loop over local variables, commonest opcodes first: this is the hot path."""
    memo, scattered_memo, persistent = machine.memo, machine.scattered_memo, machine.persistent
    stack, data, at, safe_until = machine.stack, b"", 0, 0
    try:
        for _ in chain.from_iterable(_turns(machine)):
            if at >= safe_until:
                machine.position = at
                safe_until = machine.safe_until()
                data, at = machine.data, machine.position
            code = data[at]
            at += 1
            # Most values are memoized at once, so that shares a turn with the next opcode.
            if code == 0x72:  # LONG_BINPUT
                if (slot := _U32(data, at)[0]) == len(memo) and not scattered_memo:
                    memo.append(stack[-1])
                else:
                    machine.remember(slot)
                code = data[at + 4]
                at += 5
            if code == 0x68:  # BINGET
                at += 1
                stack.append(machine.recall(data[at - 1]) if scattered_memo else memo[data[at - 1]])
            elif code == 0x28:  # MARK
                if data[at] == 0x28 and (after := take_shortcut(machine, at, call)):
                    at = after
                else:
                    machine.mark()
                    stack = machine.stack
            elif code == 0x58 and (size := _U32(data, at)[0]) < 250:  # BINUNICODE
                at += 4 + size
                stack.append(data[at - size : at].decode("utf-8", "surrogatepass"))
            elif code == 0x4B:  # BININT1
                stack.append(data[at])
                at += 1
            elif code == 0x74:  # TUPLE
                items, stack = machine.pop_marked(), machine.stack
                stack.append(tuple(items))
            elif code == 0x52:  # REDUCE
                arguments = stack.pop()
                stack[-1] = checked_call(stack[-1], arguments)
            elif code == 0x86:  # TUPLE2
                second = stack.pop()
                stack[-1] = (stack[-1], second)
            elif code == 0x85:  # TUPLE1
                stack[-1] = (stack[-1],)
            elif code == 0x51:  # BINPERSID
                stack[-1] = persistent(stack[-1])
            elif code == 0x89:  # NEWFALSE
                stack.append(False)
            elif code == 0x29:  # EMPTY_TUPLE
                stack.append(())
            elif code == 0x71:  # BINPUT
                at += 1
                machine.remember(data[at - 1])
            elif code == 0x6A:  # LONG_BINGET
                at += 4
                stack.append(machine.recall(_U32(data, at - 4)[0]))
            elif code == 0x4D:  # BININT2
                at += 2
                stack.append(data[at - 2] | data[at - 1] << 8)
            elif code == 0x4A:  # BININT
                at += 4
                stack.append(_I32(data, at - 4)[0])
            elif code == 0x47:  # BINFLOAT
                at += 8
                stack.append(_F64(data, at - 8)[0])
            elif code == 0x72:  # LONG_BINPUT again
                at -= 1
            elif code == 0x2E:  # STOP
                break
            else:
                machine.position = at
                try:
                    run_rare(machine, code)
                finally:
                    at, stack = machine.position, machine.stack
    finally:
        machine.position = at
    if machine.offset > machine.source.size_bytes:
        raise machine.ended()
    machine.result.root, machine.result.end = stack.pop(), machine.offset
    machine.result.effects.extend(
        node for node in chain(*machine.marks, stack) if type(node) is CallNode
    )
    return machine.result
