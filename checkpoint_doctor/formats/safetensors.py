"""safetensors. The library cannot stream or describe a broken header, so it only judges."""

import json
import struct
from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Any

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import (
    SALVAGE_THE_REST,
    DamageError,
    Defect,
    Fault,
    Remedy,
    cut_short,
    malformed,
    over_limit,
)
from checkpoint_doctor.core.dtypes import DTYPES, DType, Kind, foreign
from checkpoint_doctor.core.index import Checkpoint, Form, Storage, whole_view
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.core.source import ByteSource, Window
from checkpoint_doctor.core.text import is_unicode, shorten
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
        raise malformed("The header's __metadata__ must map strings to strings.")
    listing.metadata = metadata
    if len(header) > limits.TENSORS:
        raise over_limit("The number of tensors", limits.TENSORS)
    ranges, problems = [], []
    for name, entry in header.items():
        try:
            ranges.append((*_add_tensor(listing, name, entry, source, start), name))
        except ValueError as error:
            template = "The header's entry for {key} is broken: {cause}."
            problems.append(malformed(template, name, key=name, cause=str(error)).defect)
        except DamageError as error:
            if error.defect.fault is Fault.OVER_LIMIT:
                raise
            problems.append(error.defect)
    problems += _check_ranges(listing, sorted(ranges), source.size_bytes - start)
    if problems:
        keys = tuple(dict.fromkeys(key for problem in problems for key in problem.keys))
        defect = replace(problems[0], hint=SALVAGE_THE_REST, keys=keys, remedy=Remedy.SALVAGE)
        listing.defects.append(defect)
    if not listing.defects:
        _ask_the_library(listing, source)
    return listing


def _read_header(source: ByteSource, length: int) -> tuple[dict[str, Any], int]:
    start = _LENGTH.size + length
    if length > limits.HEADER_BYTES:
        raise over_limit("A header of {length:,} bytes", limits.HEADER_BYTES, length=length)
    if start > source.size_bytes:
        raise cut_short(
            "The file ends inside its header: at least {missing_bytes:,} bytes are missing, and "
            'every tensor. Loading fails with "invalid header length".',
            missing_bytes=start - source.size_bytes,
        )
    try:
        header = json.loads(source.read(_LENGTH.size, length).decode())
    except (UnicodeDecodeError, json.JSONDecodeError) as error:
        at = error.start if isinstance(error, UnicodeDecodeError) else error.pos
        template = "The header is not JSON in UTF-8, near byte {offset_bytes:,}."
        raise malformed(template, offset_bytes=_LENGTH.size + at) from error
    except (RecursionError, ValueError) as error:
        raise malformed("The header nests too deeply, or has too long a number.") from error
    if not isinstance(header, dict):
        raise malformed("The header, at byte offset 8, is not a JSON object.")
    return header, start


def _add_tensor(
    listing: Listing, name: str, entry: Any, source: ByteSource, start: int
) -> tuple[int, int]:
    if not isinstance(entry, dict) or not entry.keys() >= {"dtype", "shape", "data_offsets"}:
        raise ValueError("it lacks dtype, shape or data_offsets")
    code, shape = entry["dtype"], stated_dims(entry["shape"])
    offsets = stated_dims(entry["data_offsets"])
    if type(code) is not str or code not in _DTYPES or len(offsets) != 2:
        raise ValueError("its dtype is unknown, or its data_offsets are not a pair")
    dtype, (begin, end) = _DTYPES[code], offsets
    bits = prod(shape) * _NARROW_BITS.get(code, 8 * dtype.size_bytes)
    if bits != 8 * (end - begin):
        template = "{key} needs {expected_bytes:,} bytes, but its offsets span {found_bytes:,}."
        raise malformed(template, name, key=name, expected_bytes=bits // 8, found_bytes=end - begin)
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
    listing: Listing, ranges: list[tuple[int, int, str]], data_bytes: int
) -> Iterator[Defect]:
    """The tensors must cover the data exactly once."""
    gap = "No tensor covers the offsets {offsets}."
    position, previous = 0, ""
    for begin, end, name in ranges:
        if begin < position:
            template = "The offsets {offsets} of {key} overlap those of another tensor."
            yield malformed(template, name, previous, key=name, offsets=(begin, end)).defect
        elif begin > position:
            yield malformed(gap, offsets=(position, begin)).defect
        if end > position:
            position, previous = end, name
    if position > data_bytes:
        symptom = "incomplete metadata, file not fully covered"
        report_truncation(listing, position - data_bytes, symptom)
    elif position < data_bytes:
        yield malformed(gap, offsets=(position, data_bytes)).defect


def _ask_the_library(listing: Listing, source: ByteSource) -> None:
    path = source.file.name if isinstance(source, LocalFile) else None
    if not isinstance(path, str):
        return
    import safetensors

    try:
        with safetensors.safe_open(path, framework="numpy"):
            pass
    except safetensors.SafetensorError as error:
        template = "The safetensors library refuses the file: {cause}"
        cause = shorten(str(error), 300)
        listing.report(Fault.MALFORMED, template, SALVAGE_THE_REST, (), Remedy.SALVAGE, cause=cause)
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
