"""Small views that drag a large storage along."""

from collections.abc import Iterator

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Form, Storage, View
from checkpoint_doctor.core.steps import lay_out, safe
from checkpoint_doctor.core.text import size_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of

_SMALLEST_WASTE_BYTES = 1024
# In a large storage, a smaller share of waste is worth having back.
_LARGE_WASTE_BYTES = 1 << 20


class UnusedStorage(Facts):
    """The storages of these tensors hold `stored_bytes`, of which all views use `used_bytes`."""

    rules = ("oversized-storage",)
    used_bytes: int
    stored_bytes: int

    def words(self, reader: Reader) -> Words:
        return Words(
            f"A view was saved with the whole of its storage: {size_text(self.used_bytes)} of "
            f"{size_text(self.stored_bytes)} are used. Anyone with the file can read the rest.",
            "`fix` keeps only the values in use. When saving, .clone() a slice.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    suspects = {
        storage
        for tensor in subject.dense
        if (storage := tensor.view.storage) is not None
        and storage.size_bytes >= _SMALLEST_WASTE_BYTES
        and not storage.pinned
        and storage.size_bytes - _distinct_bytes(tensor.view) >= _SMALLEST_WASTE_BYTES
    }
    views: dict[Storage | None, set[View]] = {}
    for tensor in subject.checkpoint.tensors if suspects else ():
        if tensor.form is not Form.DENSE:
            suspects.difference_update(tensor.storages())
        views.setdefault(tensor.view.storage, set()).add(tensor.view)
    waste = {storage: storage.size_bytes - _used_bytes(views[storage]) for storage in suspects}
    waste = {storage: size for storage, size in waste.items() if _matters(size, storage.size_bytes)}
    if waste:
        tensors = [tensor for tensor in subject.dense if tensor.view.storage in waste]
        total_bytes = sum(storage.size_bytes for storage in waste)
        steps = (lay_out(t.key, _dense_stride(t.view)) for t in tensors)
        yield Diagnosis(
            Severity.WARNING,
            Side.FILE,
            keys_of(tensors),
            repair=safe("compacted the storage", steps),
            facts=UnusedStorage(
                used_bytes=total_bytes - sum(waste.values()), stored_bytes=total_bytes
            ),
        )


def _matters(waste_bytes: int, size_bytes: int) -> bool:
    share = 10 if waste_bytes >= _LARGE_WASTE_BYTES else 2
    return waste_bytes >= _SMALLEST_WASTE_BYTES and share * waste_bytes >= size_bytes


def _dense_stride(view: View) -> layout.Dims | None:
    return view.stride if not view.contiguous and layout.is_dense(view.shape, view.stride) else None


def _distinct_bytes(view: View) -> int:
    if view.contiguous:
        return view.size_bytes
    start, end = view.byte_range
    return min(
        end - start,
        view._replace(shape=layout.without_broadcast(view.shape, view.stride)).size_bytes,
    )


def _used_bytes(views: set[View]) -> int:
    """An upper bound, so that views which together cover a flat buffer are never flagged."""
    spanned = reach = 0
    for start, end in sorted(view.byte_range for view in views):
        spanned += max(0, end - max(start, reach))
        reach = max(reach, end) if end > start else reach
    return min(spanned, sum(map(_distinct_bytes, views)))


RULE = Rule(
    "oversized-storage",
    check,
    summary="A small view drags a large storage into the file",
    symptoms=("none is covering the entire storage",),
)
