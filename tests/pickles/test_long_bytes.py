"""An array inside a pickle passes through without being held in memory."""

import codecs
import pickle
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import checkpoint_doctor as doctor
from checkpoint_doctor.core.source import MemoryBytes
from checkpoint_doctor.files.local import LocalFile
from checkpoint_doctor.pickles import emit, long_bytes, machine
from checkpoint_doctor.pickles.emit import emit_lazily
from checkpoint_doctor.pickles.parse import parse
from tests.support.files import transposed


@given(st.binary(min_size=1, max_size=60), st.integers(2, 5), st.booleans(), st.integers(1, 9))
def test_bytes_survive_any_change_of_protocol(data, before, lowered, piece_bytes):
    value = [data, bytearray(data), data, codecs.encode, "text"]
    with (
        mock.patch.multiple(machine, _LONG_TEXT_BYTES=1, _BLOB_BYTES=1),
        mock.patch.object(emit, "_SHORT_RUN_BYTES", 0),
        mock.patch.object(long_bytes, "PIECE_BYTES", piece_bytes),
    ):
        graph = parse(MemoryBytes(pickle.dumps(value, before))).root
        written = emit_lazily(graph, protocol=2 if lowered else before)
        pieces = [written.read(at, 7) for at in range(0, written.size_bytes, 7)]
    found = pickle.loads(b"".join(pieces))
    assert (found, list(map(type, found))) == (value, list(map(type, value)))


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("protocol", [2, 4])
def test_a_large_array_is_read_in_pieces(monkeypatch, protocol, plain):
    array, sizes, real = np.random.default_rng(0).random(1 << 21), [], LocalFile.read_into
    torch.save({**transposed(), "array": array}, "in.pt", pickle_protocol=protocol)
    monkeypatch.setattr(
        LocalFile, "read_into", lambda own, at, to: (sizes.append(len(to)), real(own, at, to))
    )
    assert doctor.fix("in.pt", "out.pt", plain=plain).files[0].output
    assert max(sizes) <= array.nbytes / 4
    assert np.array_equal(torch.load("out.pt", weights_only=False)["array"], array)
