"""Defects that any format can have: bytes that are missing, and views that reach too far."""

from collections.abc import Iterable
from functools import lru_cache
from math import prod

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import SALVAGE_THE_REST, Defect, Fault, Remedy, over_limit
from checkpoint_doctor.core.index import Form, keys_using
from checkpoint_doctor.core.layout import Dims, span
from checkpoint_doctor.core.listing import Listing


def report_truncation(listing: Listing, missing_bytes: int, symptom: str) -> None:
    """`symptom` is what the format's loader says about such a file."""
    keys = keys_using(listing.tensors, {s for s in listing.storages if not s.complete})
    template = (
        "The file is cut short: {missing_bytes:,} bytes are missing, and with them {lost:,} of "
        '{tensors:,} tensors. Loading fails with "' + symptom + '".'
    )
    measured = {"missing_bytes": missing_bytes, "lost": len(keys), "tensors": len(listing.tensors)}
    listing.defects.append(
        Defect(Fault.TRUNCATED, template, SALVAGE_THE_REST, keys, Remedy.SALVAGE, measured=measured)
    )


def report_escaping_entries(
    listing: Listing, entries: list[str], remedy: Remedy, keys: Iterable[str] = ()
) -> None:
    template = "Archive entries point outside their folder: {entries}."
    command = "fix --salvage" if remedy is Remedy.SALVAGE else "fix"
    hint = f"Do not unpack this file. `{command}` writes the checkpoint without such entries."
    listing.report(Fault.OUT_OF_BOUNDS, template, hint, keys, remedy, entries=entries)


@lru_cache(4096)
def _needed_bytes(offset: int, shape: Dims, stride: Dims, width_bytes: int) -> int | None:
    """Return how large a view's storage must be, or None if its size or strides overflow."""
    if max(prod(shape) * width_bytes, 0, *shape, *stride) > limits.INT64_MAX:
        return None
    return 0 if 0 in shape else (offset + span(shape, stride)) * width_bytes


def check_bounds(listing: Listing) -> None:
    if len(listing.tensors) > limits.TENSORS:
        raise over_limit("The number of tensors", limits.TENSORS)
    keys, example, quantized = [], None, Form.QUANTIZED
    for tensor in listing.tensors:
        # Four-bit quantized types pack several elements into each byte.
        packed = tensor.form is quantized and "x" in tensor.view.dtype.name
        for view in tensor.parts if packed else (tensor.view, *tensor.parts):
            storage, offset, shape, stride, dtype, _, _ = view
            needed_bytes = _needed_bytes(offset, shape, stride, dtype.size_bytes)
            if needed_bytes is None or (storage is not None and needed_bytes > storage.size_bytes):
                keys.append(tensor.key)
                example = example or view
                break
    if example is not None:
        listing.report(
            Fault.OUT_OF_BOUNDS,
            "A tensor reaches outside its storage, or its size overflows: shape {shape} with "
            "stride {stride} at offset {offset_elements:,}, in {storage_bytes:,} bytes.",
            SALVAGE_THE_REST,
            keys,
            Remedy.SALVAGE,
            shape=example.shape,
            stride=example.stride,
            offset_elements=example.offset_elements,
            storage_bytes=example.storage.size_bytes if example.storage else 0,
        )
