"""An edit changes what it names, and nothing else, however the file's objects are shared."""

import argparse
import collections
import dataclasses
import os

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import checkpoint_doctor as doctor
from checkpoint_doctor.repair import apply
from tests.support.files import listing, save
from tests.support.judge import assert_same, bits, notes, problems
from tests.support.strategies import tensors


class AttributeDict(dict):
    """Keeps each item as an attribute too, as EasyDict does."""

    def __setitem__(self, key, value):
        super().__setitem__(key, value)
        setattr(self, key, value)


def load(path="out.pt"):
    return torch.load(path, weights_only=False)


@st.composite
def tangles(draw):
    """Nested dicts and objects, in which anything made earlier may come up again."""
    made, names = [], (f"n{number}" for number in range(999))

    def value(depth):
        kinds = ["tensor", "tensor", "parameter", "plain"] + ["again"] * 2 * bool(made)
        kind = draw(st.sampled_from(kinds + ["dict", "dict", "list", "deque", "object"] * depth))
        if kind == "again":
            return draw(st.sampled_from(made))
        if kind == "plain":
            return draw(st.sampled_from([3, "cpu", b"\xff", 0.5, None, {1, 2}, frozenset("a")]))
        if kind in ("tensor", "parameter"):
            new = draw(tensors([torch.float32, torch.int16], largest=3)).clamp(-99, 99)
            # A cast takes a scalar that lies apart from any weights for a counter.
            new = torch.atleast_1d(new)
            new = nn.Parameter(new.float()) if kind == "parameter" else new
            new = new.t() if kind == "tensor" and new.ndim == 2 else new
            if draw(st.booleans()):
                new.note = value(0)
        elif kind == "dict":
            new = mapping(depth - 1)
        else:
            items = [value(depth - 1) for _ in range(draw(st.integers(1, 2)))]
            wrap = {"list": list, "deque": collections.deque}.get(kind)
            new = wrap(items) if wrap else argparse.Namespace(held=items[0])
        made.append(new)
        return new

    def mapping(depth):
        result = draw(st.sampled_from([dict, collections.OrderedDict]))()
        for _ in range(draw(st.integers(1, 4))):
            odd = draw(st.sampled_from([None, None, None, 7, b"k", (1, "a"), 2.5]))
            result[next(names) if odd is None else odd] = value(depth)
        return result

    return mapping(2)


def outline(value, dtype=None):
    """Return all that there is to a value, as a tree that shares nothing."""
    if isinstance(value, torch.Tensor):
        cast = value.to(dtype) if dtype and value.is_floating_point() else value
        facts = (cast.dtype, cast.shape, bits(cast.nan_to_num(5)), value.requires_grad)
        return [type(value), facts, outline(vars(value), dtype)]
    if isinstance(value, dict):
        return [type(value), {key: outline(item, dtype) for key, item in value.items()}]
    if isinstance(value, list | collections.deque):
        return [type(value), [outline(item, dtype) for item in value]]
    return [type(value), outline(vars(value), dtype) if hasattr(value, "held") else value]


def entries(tree, path=""):
    """Yield the key, dict and name of each entry that is reached through dicts with text keys."""
    for name, item in tree[1].items():
        if isinstance(name, str):
            yield path + name, tree[1], name
            if issubclass(item[0], dict):
                yield from entries(item, f"{path}{name}/")


@given(value=tangles(), data=st.data())
def test_random_edits_change_only_what_they_name(value, data):
    pick = data.draw
    dtype = pick(st.sampled_from([None, None, torch.float16]))
    save(value, legacy=pick(st.booleans()), pickle_protocol=pick(st.sampled_from([2, 2, 4])))
    expected = outline(value, dtype)
    options = {"dtype": dtype, "map_location": pick(st.sampled_from([None, "cuda:1"]))}
    listed = {tensor.key for tensor in doctor.inspect("in.pt").files[0].tensors}
    # A key without a slash would name the tensors of that name in every dict.
    nested = [e for e in entries(expected) if "/" in e[0] and e[0] in listed]
    droppable = nested + [e for e in entries(expected) if "/" not in e[0]]
    if droppable and pick(st.booleans()):
        options["drop"], holder, name = pick(st.sampled_from(droppable))
        del holder[name]
    elif nested:
        key, holder, name = pick(st.sampled_from(nested))
        options["rename"] = {key: f"{key}x"}
        for old in list(holder):
            holder[f"{old}x" if old == name else old] = holder.pop(old)

    dry = doctor.fix("in.pt", dry_run=True, **options)
    real = doctor.fix("in.pt", "out.pt", force=True, **options)
    found = outline(torch.load("out.pt", weights_only=False, map_location="cpu"))
    assert found == expected
    assert list(found[1]) == list(expected[1])
    assert dataclasses.replace(real.files[0], output=None) == dry.files[0]


def test_a_dropped_entry_stays_whole_for_what_refers_to_it():
    state = nn.Linear(2, 2).state_dict()
    doctor.fix(save({"model": state, "recent": collections.deque([state])}), "out.pt", drop="model")
    assert list(load()) == ["recent"]
    assert_same(state, load()["recent"][0])


def test_a_scheduler_keeps_its_optimizer():
    model = nn.Linear(2, 2)
    optimizer = torch.optim.Adam(model.parameters())
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    model(torch.ones(2)).sum().backward()
    optimizer.step()
    doctor.fix(save({"optimizer": optimizer, "scheduler": scheduler}), "out.pt", drop="optimizer")
    assert_same(optimizer.state_dict(), load()["scheduler"].optimizer.state_dict())


def test_one_dict_under_two_names_is_edited_under_the_one_that_is_named():
    state = {"w": torch.randn(3, 2).t(), "b": torch.ones(2)}
    doctor.fix(save({"last": state, "best": state}), "out.pt", drop="best/w")
    assert_same({"last": state, "best": {"b": state["b"]}}, load())
    doctor.fix("in.pt", "out.pt", drop="b", force=True)
    both = load()
    assert both["last"] is both["best"]


def test_a_dict_inside_an_object_is_not_edited_behind_another_name():
    state = {"w": torch.randn(2), "b": torch.ones(2)}
    save({"trainer": argparse.Namespace(state=state), "model": state})
    with pytest.raises(doctor.DoctorError, match="shared with model/w"):
        doctor.fix("in.pt", "out.pt", drop="trainer/state/w")


def test_a_dict_that_repeats_its_items_as_attributes():
    state = AttributeDict()
    state["w"], state["old"], state["extra"] = torch.ones(2), torch.zeros(2), {"x": torch.ones(1)}
    doctor.fix(save(state), "out.pt", drop="extra", rename="old=new")
    assert list(load()) == list(vars(load())) == ["w", "new"]


def test_verification_holds_the_output_against_the_input(monkeypatch):
    """Here the plan itself goes wrong, and the file is written just as planned."""
    real = apply.edited

    def careless(checkpoint, edits):
        result = real(checkpoint, edits)
        (batch,) = (value for _, value in result.document.root.items[1].steps)
        batch[:] = [None]
        result.tensors.clear()
        return result

    state = {"w": torch.ones(2)}
    save({"model": state, "recent": collections.deque([state])})
    monkeypatch.setattr(apply, "edited", careless)
    with pytest.raises(doctor.DoctorError, match=r"verification.*recent is not as it was"):
        doctor.fix("in.pt", "out.pt", drop="model")
    assert os.listdir() == ["in.pt"]


@pytest.mark.parametrize("out", ["out.safetensors", "out.npz"])
def test_an_attribute_is_given_up_only_when_asked(out):
    weight = torch.ones(2, 3, dtype=torch.int8)
    weight.gain = 0.5
    with pytest.raises(doctor.DoctorError, match=r"attributes: w\.gain"):
        doctor.fix(save({"w": weight}), out)
    assert "w.gain" in notes(doctor.fix("in.pt", out, extract=True))


def test_torch_shards_keep_attributes():
    weight = nn.Parameter(torch.ones(9))
    weight.gain = 0.5
    doctor.fix(save({"w": weight, "v": torch.ones(9)}), "out", max_shard_size=40)
    assert torch.load("out/pytorch_model-00001-of-00002.bin")["w"].gain == 0.5


@pytest.mark.parametrize(
    ("out", "options"), [("o.safetensors", {}), ("o.npz", {}), ("o", {"max_shard_size": 8})]
)
def test_keys_that_become_strings_are_named(out, options):
    save({0: torch.ones(2), b"k": torch.ones(2), "w": torch.ones(2)})
    assert """0 became "0" and b'k' became "#1".""" in notes(doctor.fix("in.pt", out, **options))


def test_two_keys_that_spell_the_same_are_both_kept():
    state = {1: torch.ones(2, dtype=torch.int8), "1": torch.zeros(2)}
    doctor.fix(save(state), "out.pt", dtype="half")
    assert_same({1: state[1], "1": state["1"].half()}, load())
    with pytest.raises(doctor.DoctorError, match="cannot hold 1"):
        doctor.fix("in.pt", "out.safetensors")


def test_a_random_state_is_not_taken_for_weights():
    save({"numpy": np.random.RandomState(0).get_state(), "cpu": torch.get_rng_state()}, "rng.pth")
    before, report = listing(), doctor.inspect("rng.pth")
    assert problems(report) == ["needs-unsafe-load"]
    assert "--extract" not in (report.files[0].next or ())
    with pytest.raises(doctor.DoctorError, match="holds no weights"):
        doctor.fix("rng.pth", in_place=True, extract=True)
    assert listing() == before
