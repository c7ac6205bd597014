"""The quick way to index a dict's tensors gives what the general way gives."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from checkpoint_doctor.core.defects import DamageError
from checkpoint_doctor.core.dtypes import DTYPES
from checkpoint_doctor.core.index import Storage, whole_view
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.core.source import MemoryBytes
from checkpoint_doctor.formats.detect import read_file
from checkpoint_doctor.formats.pickled import walk
from checkpoint_doctor.formats.pickled.recognise import ordinary_tensor
from checkpoint_doctor.formats.pickled.tensor_nodes import plain_tensor
from checkpoint_doctor.pickles.nodes import Dict
from tests.support.files import saved_bytes

ODD = [None, True, False, -1, 0, 1 << 63, 2.0, "2", (), (2,), [2, 3], (2, -3), (2, True), (1,) * 65]


def index_of(root):
    listing = Listing("")
    try:
        walk.index_graph(root, listing)
    except DamageError as error:
        return error.defect
    facts = [
        (t.key, t.group, t.name, t.view, t.form, t.device, t.requires_grad, t.handle.position)
        for t in listing.tensors
    ]
    return facts, list(listing.groups), listing.extras


def assert_both_ways_agree(root):
    quick = index_of(root)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(walk, "ordinary_tensor", lambda _: None)
        assert index_of(root) == quick


def test_on_what_torch_saves():
    w = torch.ones(4, 6)
    inner = {"a": w[1:].t(), "n": 3, 2: w, (1, 2): w[0], "p": torch.nn.Parameter(w)}
    state = {"w": w, "1": inner, 1: {"b": w}, "again": inner, "g": w.clone().requires_grad_()}
    root = read_file(MemoryBytes(saved_bytes(state))).document.root
    assert ordinary_tensor(root.items[1])
    assert_both_ways_agree(root)


@given(st.dictionaries(st.integers(0, 5), st.sampled_from(ODD), max_size=2))
def test_on_odd_arguments(changes):
    dtype = DTYPES["float32"]
    node = plain_tensor(whole_view(Storage("0", 24, dtype), (2, 3), dtype), tag="cuda:1")
    node.arguments = tuple(changes.get(at, old) for at, old in enumerate(node.arguments))
    assert_both_ways_agree(Dict(["w", node]))
