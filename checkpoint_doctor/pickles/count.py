"""Counts a pickle's opcodes without running them, so that too many cost no time or memory."""

import pickletools
import re
from functools import cache

from checkpoint_doctor.core.limits import MIB, PICKLE_BYTES
from checkpoint_doctor.core.source import ByteSource

# For operands that state their own length: how many bytes state it.
_LENGTH_WIDTHS = {
    pickletools.TAKEN_FROM_ARGUMENT1: 1,
    pickletools.TAKEN_FROM_ARGUMENT4: 4,
    pickletools.TAKEN_FROM_ARGUMENT4U: 4,
    pickletools.TAKEN_FROM_ARGUMENT8U: 8,
}
_OPERANDS = {
    opcode.code.encode("latin1"): opcode.arg.n if opcode.arg else 0
    for opcode in pickletools.opcodes
    if opcode.name != "STOP"
}
_TWO_LINES = (b"c", b"i")
_RUN_LENGTHS = (4096, 64, 1)


def _operand_pattern(code: bytes) -> bytes:
    size = _OPERANDS[code]
    if size in _LENGTH_WIDTHS:
        padding = bytes(_LENGTH_WIDTHS[size] - 1)
        return b"(?:%b)" % b"|".join(b"\\x%02x%b.{%d}" % (n, padding, n) for n in range(256))
    if size == pickletools.UP_TO_NEWLINE:
        return rb"[^\n]*+\n" * (2 if code in _TWO_LINES else 1)
    return b"." * size


@cache
def _run_of(length: int) -> re.Pattern[bytes]:
    """Match so many opcodes in a row, none of them with a long operand."""
    codes: dict[bytes, bytes] = {}
    for code in sorted(_OPERANDS, key=lambda code: abs(_OPERANDS[code])):
        operand = _operand_pattern(code)
        codes[operand] = codes.get(operand, b"") + re.escape(code)
    choices = b"|".join(b"[%b]%b" % (first, operand) for operand, first in codes.items())
    return re.compile(b"(?:%b){%d}+" % (choices, length), re.S)


def has_more_opcodes(source: ByteSource, start: int, most: int) -> bool:
    """Counting ends at the first thing that is not a whole opcode; the parser reports that."""
    position, count = start, 0
    while most - count < source.size_bytes - position and position - start < PICKLE_BYTES:
        data, at = source.read(position, MIB), 0
        while at < len(data):
            for length in _RUN_LENGTHS:
                while run := _run_of(length).match(data, at):
                    at, count = run.end(), count + length
            width = _LENGTH_WIDTHS.get(_OPERANDS.get(data[at : at + 1], 0))
            if width is None or at + width >= len(data):
                break
            at += 1 + width + int.from_bytes(data[at + 1 : at + 1 + width], "little")
            count += 1
        if count > most or not at:
            break
        position += at
    return count > most
