"""safetensors. The library cannot stream or describe a broken header, so it only judges."""

import json
import struct
from math import prod
from typing import Any

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import (
    SALVAGE_THE_REST,
    Defect,
    Fault,
    Remedy,
    cut_short,
    malformed,
    over_limit,
)
from checkpoint_doctor.core.dtypes import DTYPES, DType, Kind, foreign
from checkpoint_doctor.core.index import Checkpoint, Form, Storage, whole_view
from checkpoint_doctor.core.jsontext import TextError, parse_json
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.core.source import ByteSource, Window
from checkpoint_doctor.core.text import dims_text, is_unicode, shorten
from checkpoint_doctor.files.local import LocalFile
from checkpoint_doctor.formats.bounds import report_truncation
from checkpoint_doctor.formats.interface import Blueprint, Candidate, Format
from checkpoint_doctor.formats.stated import stated_dims
from checkpoint_doctor.formats.tars import is_tar

_DTYPES: dict[str, DType] = {
    **{f"I{bits}": DTYPES[f"int{bits}"] for bits in (8, 16, 32, 64)},
    **{f"U{bits}": DTYPES[f"uint{bits}"] for bits in (8, 16, 32, 64)},
    **{f"F{bits}": DTYPES[f"float{bits}"] for bits in (16, 32, 64)},
    "BOOL": DTYPES["bool"],
    "BF16": DTYPES["bfloat16"],
    "C64": DTYPES["complex64"],
    "F8_E4M3": DTYPES["float8_e4m3fn"],
    "F8_E5M2": DTYPES["float8_e5m2"],
    "F8_E8M0": DTYPES["float8_e8m0fnu"],
    "F8_E4M3FNUZ": DTYPES["float8_e4m3fnuz"],
    "F8_E5M2FNUZ": DTYPES["float8_e5m2fnuz"],
    "F4": DTYPES["float4_e2m1fn_x2"],
    "F6_E2M3": foreign("F6_E2M3"),
    "F6_E3M2": foreign("F6_E3M2"),
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
_NARROW_BITS = {"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6}
_METADATA = "__metadata__"
_LENGTH = struct.Struct("<Q")


def read(candidate: Candidate) -> Listing | None:
    head, source = candidate.head, candidate.source
    opens_like_json = head[8:].lstrip()[:1] == b"{" and head[4:8] == bytes(4)
    # An archive that does not compress shows its member's header too.
    wrapped = head.startswith((b"PK\3\4", b"\x1f\x8b\x08")) or is_tar(head)
    looks_broken = b'"data_offsets"' in head and b"\0" in head[:8] and not wrapped
    if not (opens_like_json or looks_broken):
        return None
    header, start = _read_header(source, _LENGTH.unpack_from(head)[0])
    listing = Listing(SAFETENSORS.name)
    metadata = header.pop(_METADATA, None) or {}
    if not isinstance(metadata, dict) or not all(type(v) is str for v in metadata.values()):
        raise malformed(f"The header's {_METADATA} must map strings to strings.")
    listing.metadata = metadata
    if len(header) > limits.TENSORS:
        raise over_limit("The number of tensors", limits.TENSORS)
    ranges, problems = [], {}
    for name, entry in header.items():
        try:
            ranges.append((*_add_tensor(listing, name, entry, source, start), name))
        except ValueError as error:
            problems[name] = str(error)
    _check_ranges(listing, sorted(ranges), problems, source.size_bytes - start)
    if not listing.defects:
        _ask_the_library(listing, source)
    return listing


def _read_header(source: ByteSource, length: int) -> tuple[dict[str, Any], int]:
    start = _LENGTH.size + length
    if length > limits.HEADER_BYTES:
        raise over_limit(f"The header's stated size of {length:,} bytes", limits.HEADER_BYTES)
    if start > source.size_bytes:
        raise cut_short(
            f"The file ends inside its header: at least {start - source.size_bytes:,} bytes are "
            'missing, and every tensor. Loading fails with "invalid header length".'
        )
    try:
        header = parse_json(source.read(_LENGTH.size, length).decode())[0]
    except UnicodeDecodeError as error:
        raise malformed(f"The header is not UTF-8 at byte offset {error.start + 8}.") from error
    except TextError as error:
        cause = error.__cause__
        where = (
            f"near byte offset {cause.pos + 8}" if isinstance(cause, json.JSONDecodeError) else ""
        )
        raise malformed(f"The header is not valid JSON {where} ({error}).") from error
    if not isinstance(header, dict):
        raise malformed("The header, at byte offset 8, is not a JSON object.")
    return header, start


def _add_tensor(
    listing: Listing, name: str, entry: Any, source: ByteSource, start: int
) -> tuple[int, int]:
    if not isinstance(entry, dict) or not entry.keys() >= {"dtype", "shape", "data_offsets"}:
        raise ValueError("it lacks dtype, shape or data_offsets")
    code, shape, offsets = (
        entry["dtype"],
        stated_dims(entry["shape"]),
        stated_dims(entry["data_offsets"]),
    )
    if type(code) is not str or code not in _DTYPES or len(offsets) != 2:
        raise ValueError("its dtype is unknown, or its data_offsets are not a pair")
    dtype, (begin, end) = _DTYPES[code], offsets
    bits = prod(shape) * _NARROW_BITS.get(code, 8 * dtype.size_bytes)
    if bits != 8 * (end - begin):
        raise ValueError(
            f"{code} of shape {dims_text(shape)} needs {bits // 8:,} bytes, but its offsets "
            f"{dims_text(offsets)} span {end - begin:,}"
        )
    if code == "F4" and shape[-1] % 2:
        dtype = foreign(code)
    elif code == "F4":
        # The header counts nibbles, and torch counts pairs of them.
        shape = (*shape[:-1], shape[-1] // 2)
    storage = Storage(name, end - begin, dtype, Window(source, start + begin, end - begin))
    form = Form.FOREIGN if dtype.kind is Kind.FOREIGN else Form.DENSE
    listing.add(name, whole_view(storage, shape, dtype), form)
    return begin, end


def _check_ranges(
    listing: Listing,
    ranges: list[tuple[int, int, str]],
    problems: dict[str, str],
    data_bytes: int,
) -> None:
    position, previous, gap = 0, "", ""
    for begin, end, name in ranges:
        if begin < position:
            problems[name] = f"its offsets [{begin}, {end}] overlap those of {previous}"
            problems[previous] = f"its offsets overlap those of {name}"
        elif begin > position:
            gap = gap or f"no tensor covers offsets [{position}, {begin}], before {name}"
        if end > position:
            position, previous = end, name
    if position > data_bytes:
        report_truncation(
            listing, position - data_bytes, "incomplete metadata, file not fully covered"
        )
    elif position < data_bytes:
        gap = gap or f"{data_bytes - position:,} bytes follow the last tensor, at offset {position}"
    if problems or gap:
        first = next((f"{name}: {problem}" for name, problem in problems.items()), gap)
        message = (
            f'The header is broken: {first}. Loading fails with "Error while deserializing header".'
        )
        listing.defects.append(
            Defect(Fault.MALFORMED, message, SALVAGE_THE_REST, tuple(problems), Remedy.SALVAGE)
        )


def _ask_the_library(listing: Listing, source: ByteSource) -> None:
    path = source.file.name if isinstance(source, LocalFile) else None
    if not isinstance(path, str):
        return
    import safetensors

    try:
        with safetensors.safe_open(path, framework="numpy"):
            pass
    except safetensors.SafetensorError as error:
        message = f"The safetensors library refuses the file: {shorten(str(error), 300)}"
        listing.defects.append(
            Defect(Fault.MALFORMED, message, SALVAGE_THE_REST, (), Remedy.SALVAGE)
        )
    except (OSError, MemoryError, UnicodeError) as error:
        listing.notes.append(f"The safetensors library could not be asked: {error}.")


def recorded_ties(checkpoint: Checkpoint) -> dict[str, str]:
    """`save_model` records each tied key that it dropped, and the one that it kept."""
    names = {tensor.name for tensor in checkpoint.tensors} if checkpoint.metadata else set()
    return {
        dropped: kept
        for dropped, kept in checkpoint.metadata.items()
        if kept in names and dropped not in names and "." in dropped
    }


def write(checkpoint: Checkpoint) -> Blueprint:
    # Older transformers releases refuse a file without `format`.
    header: dict[str, Any] = {_METADATA: {"format": "pt", **checkpoint.metadata}}
    # Wider types first, so that every tensor is aligned.
    placed = sorted(checkpoint.tensors, key=lambda tensor: -tensor.view.dtype.size_bytes)
    offsets, position = {}, 0
    for tensor in placed:
        offsets[tensor] = [position, position := position + tensor.view.size_bytes]
    for tensor in checkpoint.tensors:
        view, shape = tensor.view, list(tensor.view.shape)
        if _CODES.get(view.dtype) == "F4":
            shape = [*shape[:-1], 2 * prod(shape[-1:])]
        code = _CODES.get(view.dtype, view.dtype.name)
        header[tensor.name] = {"dtype": code, "shape": shape, "data_offsets": offsets[tensor]}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    blueprint = Blueprint()
    blueprint.append(_LENGTH.pack(len(text)) + text)
    for tensor in placed:
        blueprint.append(next(tensor.storages()))
    return blueprint


SAFETENSORS = Format(
    name="safetensors",
    to="safetensors",
    suffixes=(".safetensors", ".sft"),
    may_be_named_as=(),
    shard_suffix=".safetensors",
    loader="safetensors.torch.load_file",
    read=read,
    write=write,
    holds=lambda dtype: dtype in _CODES or dtype is foreign("F4"),
    holds_name=lambda name: name != _METADATA and is_unicode(name),
    keeps_metadata=True,
    records_ties=True,
    hides_reserved_space=True,
)
