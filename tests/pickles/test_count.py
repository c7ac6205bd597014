import pickle
import pickletools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import DamageError
from checkpoint_doctor.core.source import MemoryBytes
from checkpoint_doctor.pickles import count
from checkpoint_doctor.pickles.parse import parse

LEAVES = st.one_of(
    st.integers(),
    st.floats(),
    st.text(),
    st.binary(),
    st.sampled_from([int, "x" * 300, bytes(999)]),
)


@given(value=st.recursive(LEAVES, st.lists), protocol=st.integers(0, 5))
def test_opcodes_are_counted_as_pickletools_counts_them(value, protocol):
    data = pickle.dumps([value, *range(100)], protocol)
    before_stop = len(list(pickletools.genops(data))) - 1
    source = MemoryBytes(data + b"N" * 1000)
    assert count.has_more_opcodes(source, 0, before_stop - 1)
    assert not count.has_more_opcodes(source, 0, before_stop)


def test_counting_goes_on_across_windows():
    data = pickle.dumps([str(n) * (n % 90) for n in range(20_000)], 2)
    before_stop = len(list(pickletools.genops(data))) - 1
    assert len(data) > 3 * limits.MIB
    assert count.has_more_opcodes(MemoryBytes(data), 0, before_stop - 1)
    assert not count.has_more_opcodes(MemoryBytes(data), 0, before_stop)


@pytest.mark.parametrize("push", [b"N", b"K\x01", b"("])
def test_the_limit_on_the_stack_is_exact(push, monkeypatch):
    monkeypatch.setattr(limits, "PICKLE_STACK", 50)
    parse(MemoryBytes(push * 50 + b"0" * 50 + b"N."))
    with pytest.raises(DamageError) as caught:
        parse(MemoryBytes(push * 51 + b"0" * 51 + b"N."))
    assert caught.value.defect.measured == {"limit": limits.PICKLE_STACK}
