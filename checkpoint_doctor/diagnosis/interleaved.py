"""Views that are interleaved in one storage, for work that takes them one at a time.

Each of them spans nearly the whole storage. They are sorted into a temporary file in one pass, so
that the work does not grow with the square of their number.
"""

from collections.abc import Iterable
from itertools import accumulate

from checkpoint_doctor.core.index import Storage, View, whole_view
from checkpoint_doctor.core.source import Window
from checkpoint_doctor.files.spill import spill_in_any_order
from checkpoint_doctor.values.interleaved import copy_interleaved, gain_by_one_pass
from checkpoint_doctor.values.probe import Probe

# A copy costs about as much as reading the storage a few times.
_FEWEST_VIEWS = 16


def contiguous_copies(views: Iterable[View], probe: Probe) -> dict[View, View]:
    """Return a contiguous stand-in for each view that is better read that way."""
    interleaved = gain_by_one_pass(v for v in set(views) if not v.contiguous and probe.can_read(v))
    if len(interleaved) < _FEWEST_VIEWS:
        return {}
    offsets = dict(
        zip(interleaved, accumulate((v.size_bytes for v in interleaved), initial=0), strict=False)
    )
    copy = spill_in_any_order(
        lambda put: copy_interleaved(offsets, put, probe.engine, lambda _: None)
    )

    def stand_in(view: View) -> View:
        data = Window(copy, offsets[view], view.size_bytes)
        return whole_view(Storage("", view.size_bytes, view.dtype, data), view.shape, view.dtype)

    return {view: stand_in(view) for view in interleaved}
