"""Python's own pickle module writes the input and reads the output."""

import argparse
import collections
import datetime
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from checkpoint_doctor.core.defects import DamageError, Fault
from checkpoint_doctor.core.source import MemoryBytes
from checkpoint_doctor.pickles.emit import emit, emit_lazily
from checkpoint_doctor.pickles.parse import parse

PROTOCOLS = range(6)
_hashable = st.none() | st.integers() | st.text() | st.binary() | st.floats(allow_nan=False)
_leaves = (
    _hashable
    | st.booleans()
    | st.dates()
    | st.fractions()
    | st.binary().map(bytearray)
    | st.sets(_hashable)
    | st.frozensets(_hashable)
    | st.sampled_from([b"x" * 5000, "é" * 9000, 10**700, -(2**63), int, datetime.timedelta(1)])
)
_values = st.recursive(
    _leaves,
    lambda inner: (
        st.lists(inner)
        | st.lists(inner).map(tuple)
        | st.lists(inner).map(collections.deque)
        | st.dictionaries(_hashable, inner)
        | st.dictionaries(st.text(), inner).map(collections.OrderedDict)
        | inner.map(lambda value: argparse.Namespace(value=value))
    ),
)


def through_us(value, protocol):
    graph = parse(MemoryBytes(pickle.dumps(value, protocol)))
    return pickle.loads(
        emit_lazily(graph.root, protocol=graph.protocol, effects=graph.effects).read_all()
    )


@pytest.mark.parametrize("protocol", PROTOCOLS)
@given(value=_values)
def test_any_value_survives(protocol, value):
    copy = through_us(value, protocol)
    assert (type(copy), copy) == (type(value), value)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_sharing_and_cycles_survive(protocol):
    shared, owner = [1], argparse.Namespace()
    ring = (shared, owner)
    owner.ring = ring
    shared.append(ring)
    first, second, ring = through_us([shared, shared, ring], protocol)
    assert first is second is ring[0]
    assert ring[1].ring is ring is first[1]


def test_a_pickle_longer_than_the_window_survives():
    value = {f"key {number}": [number, str(number) * 40, number / 3] for number in range(20_000)}
    assert through_us(value, 2) == value


def test_deep_nesting_needs_no_recursion():
    graph = parse(MemoryBytes(b"\x80\x02N" + b"\x85" * 50_000 + b"."))
    value, depth = pickle.loads(emit(graph.root)), 0
    while value is not None:
        value, depth = value[0], depth + 1
    assert depth == 50_000


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_prefix_is_called_truncated(protocol):
    data = pickle.dumps({"a": [1.5, 70_000, "é", argparse.Namespace(b=b"xy")]}, protocol)
    for length in range(len(data)):
        with pytest.raises(DamageError) as caught:
            parse(MemoryBytes(data[:length]))
        assert caught.value.defect.fault is Fault.TRUNCATED, length


def test_a_huge_memo_index_allocates_nothing():
    assert parse(MemoryBytes(b"\x80\x02K\x07r\xff\xff\xff\x7f.")).root == 7
