"""Each piece of advice is given where torch shows that it works, and nowhere else."""

import argparse
import collections
import enum
import os
import pathlib
import pickle

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf

import checkpoint_doctor as doctor
from tests.support.files import RunsCommand, read, save, weights, write
from tests.support.judge import finding
from tests.support.objects import EXAMPLES, PYTHON_2, Foreign, Tally


class Mode(enum.Enum):
    TRAIN = 1


def looped():
    pair = ([argparse.Namespace()],)
    pair[0].append(pair)
    return pair


# (object, whether allowing its names is enough, whether --plain is)
CASES = {
    "namespace": (argparse.Namespace(out=pathlib.Path("a")), True, True),
    "scalars": ([np.float32(1), np.int64(1), np.bool_(1), np.str_("a")], True, True),
    "arrays": ([pair[0] for pair in EXAMPLES["NumPy array"]], True, True),
    "config": (OmegaConf.create({"a": [1]}), True, True),
    "empty defaultdict": (collections.defaultdict(list), True, True),
    "filled defaultdict": (collections.defaultdict(list, a=[1]), False, True),
    "deque": (collections.deque([1]), False, True),
    "dict subclass": (Tally(a=1), False, True),
    "object": (Foreign(mode=Mode.TRAIN), True, False),
    "module": (torch.nn.Sequential(torch.nn.Linear(2, 2)), True, False),
    "generator": (np.random.default_rng(0), False, False),
    "method": (Foreign().__init__, False, False),
    "exception": (ValueError("a"), False, False),
    "cycle through a tuple": (looped(), False, False),
}


@pytest.fixture(autouse=True)
def _nothing_stays_allowed():
    before = torch.serialization.get_safe_globals()
    yield
    torch.serialization.clear_safe_globals()
    torch.serialization.add_safe_globals(before)


def advice(path="in.pt"):
    return finding(doctor.inspect(path), "needs-unsafe-load")


def loads(path):
    try:
        torch.load(path)
    except (pickle.UnpicklingError, UnicodeDecodeError):
        return False
    return True


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_the_pasted_line_opens_the_file(cli, name, legacy):
    value, can_be_allowed, _ = CASES[name]
    path = save({"model": weights(1), "other": value}, legacy=legacy)
    assert not loads(path)
    lines = [line for line in cli("inspect", path).out.splitlines() if "add_safe_globals" in line]
    # The legacy format keeps a module's source, which the safe loader refuses.
    assert len(lines) == (can_be_allowed and (name, legacy) != ("module", True))
    for line in lines:
        exec(line, {})
        assert loads(path)


@pytest.mark.parametrize("name", CASES)
def test_plain_is_offered_exactly_where_it_is_enough(name):
    value, _, is_enough = CASES[name]
    doctor.fix(save({"model": weights(1), "other": value}), "out.pt", plain=True)
    assert (advice().facts.plain, loads("out.pt")) == (is_enough, is_enough)


def test_allowing_names_does_not_help_another_protocol_or_a_plain_pickle():
    value = {"args": argparse.Namespace(), "w": torch.ones(2)}
    for path in (save(value, pickle_protocol=4), write("in.pkl", pickle.dumps(value, 2))):
        assert advice(path).facts.allowing_line is None
        assert advice(path).facts.plain


def test_a_name_from_the_file_cannot_add_code_to_the_line():
    data = read(save(Foreign(), legacy=True)).replace(b"Foreign", b"X');1#x")
    assert advice(write("in.pt", data)).facts.allowing_line is None


@pytest.mark.parametrize("other", [Foreign(), RunsCommand(), np.random.get_state()])
def test_extraction_is_offered_only_where_there_are_weights(other):
    assert advice(save({"model": weights(1), "other": other})).facts.can_extract
    assert not advice(save({"cpu": torch.get_rng_state(), "other": other})).facts.can_extract
    assert not advice(save(other)).facts.can_extract


@pytest.mark.parametrize("value", [b"\xe9", np.float64(0.3), Foreign(raw=b"\xe9")])
def test_python_2_is_named_as_the_cause(value):
    path = save({"w": torch.ones(2), "value": value}, legacy=True, pickle_module=PYTHON_2)
    with pytest.raises(UnicodeDecodeError):
        torch.load(path, weights_only=False)
    found = advice()
    assert (found.facts.unsafe_load_fails, found.repair) == (True, None)
    if isinstance(value, Foreign):
        call = found.facts.unsafe_load
        assert eval(call, {"torch": torch, "file": path})["value"].raw == "é"
    else:
        assert found.facts.plain


def test_python_2_text_is_no_obstacle_unless_it_is_long():
    assert doctor.inspect(save({b"a": "é".encode()}, pickle_module=PYTHON_2)).ok
    assert loads("in.pt")
    assert not loads(save({b"a": b"x" * 300}, pickle_module=PYTHON_2))
    assert (advice().repair, advice().facts.plain) == (None, True)


def test_another_systems_path_is_named_as_the_cause():
    own, other = (b"Windows", b"Posix") if os.name == "nt" else (b"Posix", b"Windows")
    data = read(save({"out": pathlib.Path("a")}, legacy=True)).replace(
        own + b"Path", other + b"Path"
    )
    with pytest.raises(NotImplementedError, match="cannot instantiate"):
        torch.load(write("in.pt", data), weights_only=False)
    found = advice()
    assert [name.rpartition(".")[2] for name in found.facts.unavailable] == [
        f"{other.decode()}Path"
    ]
    assert found.facts.allowing_line is None
    doctor.fix("in.pt", "out.pt", plain=True)
    assert torch.load("out.pt") == {"out": "a"}
