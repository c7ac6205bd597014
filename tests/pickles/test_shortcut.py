"""The shortcut gives what Python's own unpickler gives, for torch's pickles and for near misses."""

import collections
import contextlib
import io
import pickle
import random

import pytest
import torch

from checkpoint_doctor.core.defects import DamageError
from checkpoint_doctor.core.source import MemoryBytes
from checkpoint_doctor.pickles import parse
from checkpoint_doctor.pickles.emit import emit
from tests.support.files import records_of, save


class Outliner(pickle.Unpickler):
    """Gives a tensor as its arguments."""

    def find_class(self, _module, name):
        if name == "OrderedDict":
            return collections.OrderedDict
        return (lambda *arguments: arguments) if name.startswith("_rebuild") else name

    def persistent_load(self, identifier):
        return identifier


@pytest.fixture
def data():
    a, b, c = (torch.ones(210_000) for _ in range(3))
    views = [a[300:], b.view(3, -1).t(), c[70_000:70_120].view(2, 3, 4, 5), torch.ones(())]
    views += [torch.ones(2, 1, 3, requires_grad=True), torch.ones(114).expand(40, 114)]
    tensors = [torch.ones(1) for _ in range(40)] + views
    return records_of(save(tensors))["in/data.pkl"]


def through_us(data):
    return Outliner(io.BytesIO(emit(parse.parse(MemoryBytes(data)).root))).load()


def test_it_is_taken_and_gives_pythons_result(data, monkeypatch):
    ends, real = [], parse.take_shortcut
    monkeypatch.setattr(parse, "take_shortcut", lambda *a: ends.append(real(*a)) or ends[-1])
    assert through_us(data) == Outliner(io.BytesIO(data)).load()
    assert [bool(end) for end in ends[-6:]] == [True, True, True, False, True, True]


def test_a_changed_byte_means_the_same_with_and_without_it(data, monkeypatch):
    def outcome(changed):
        with contextlib.suppress(DamageError):
            return repr(parse.parse(MemoryBytes(changed)).root)
        return "damaged"

    dice = random.Random(0)
    for at in range(len(data) - 300, len(data)):
        changed = data[:at] + bytes([data[at] ^ 1 << dice.randrange(8)]) + data[at + 1 :]
        quick = outcome(changed)
        with monkeypatch.context() as patch:
            patch.setattr(parse, "take_shortcut", lambda *_: 0)
            assert outcome(changed) == quick, at
