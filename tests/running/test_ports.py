"""A port is judged by loading its output with torch, and running both models on another input."""

import os
from dataclasses import replace

import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_model

import checkpoint_doctor as doctor
from checkpoint_doctor.model.port import PortWorker
from checkpoint_doctor.probe.ports import search
from tests.support import twins

pytestmark = pytest.mark.usefixtures("in_process")

INPUTS = {
    "Transformer": ["int64[2,7]<40"],
    "Vision": ["float32[2,3,8,8]"],
    "Convolutions": ["float32[2,3,8,8]"],
    "Recurrent": ["float32[5,2,6]"],
    "Crossing": ["float32[2,3,32]", "memory=float32[2,5,32]"],
    "Stacked": ["float32[2,6]"],
}
SHAPES = {
    "Vision": [(3, 3, 8, 8)],
    "Convolutions": [(3, 3, 8, 8)],
    "Recurrent": [(9, 3, 6)],
    "Crossing": [(3, 4, 32), (3, 6, 32)],
    "Stacked": [(3, 6)],
}


def trained(kind, /, **arguments):
    model = getattr(twins, kind)(**arguments).eval()
    for name, tensor in model.state_dict().items():
        if name.endswith("running_var"):
            tensor.uniform_(0.5, 2)
        elif tensor.is_floating_point() and name != "mean":
            tensor.normal_(0, 0.3)
    torch.save(model.state_dict(), "in.pt")
    return model


def port(kind, old, new, path="in.pt", out="out.pt", **options):
    spec = f"tests.support.twins:{kind}"
    options = {"input": INPUTS[kind], "force": True, **options}
    return doctor.fix(
        path, out, model=spec, model_args=new, from_model=spec, from_model_args=old, **options
    )


def assert_same_outputs(kind, old_model, new, state=None):
    model = getattr(twins, kind)(**new).eval()
    model.load_state_dict(state or torch.load("out.pt"))
    shapes = SHAPES.get(kind)
    inputs = list(map(torch.randn, shapes)) if shapes else [torch.randint(twins.WORDS, (3, 11))]
    wanted = old_model(*inputs)
    wanted = wanted[0] if isinstance(wanted, tuple) else wanted
    torch.testing.assert_close(model(*inputs), wanted, atol=1e-4, rtol=1e-4)


def assert_ports(kind, old, new):
    model = trained(kind, **old)
    report = port(kind, old, new)
    assert report.ok, report.findings
    assert all(repair.grade == "safe" for repair in report.files[0].repairs)
    assert_same_outputs(kind, model, new)


@st.composite
def two_layouts(draw):
    common = draw(st.fixed_dictionaries({"shared": st.sampled_from([1, 2])}))
    rotates = draw(st.booleans())
    layouts = ["apart", "fused", "woven"]
    layouts += ["heads", *["torch"] * (not rotates)] * (common["shared"] == 1)
    one = st.fixed_dictionaries(
        {
            "attention": st.sampled_from(layouts),
            "order": st.permutations("qkv").map("".join),
            "feed": st.sampled_from(["apart", "fused", "swapped", "woven"]),
            "flipped": st.booleans(),
            "written_norm": st.booleans(),
            "rotary": st.sampled_from(["halves", "pairs"] if rotates else [None]),
        }
    )
    # From one fused layout to another takes hundreds of attempts, which is too slow to repeat.
    return common | draw(one), common | draw(one) | {"attention": "apart"}


@settings(max_examples=settings.default.max_examples // 12, phases=[Phase.generate])
@given(two_layouts())
def test_a_rearranged_model_is_ported(layouts):
    assert_ports("Transformer", *layouts)


PAIRS = {
    "torch's attention": ("Transformer", {"attention": "torch"}, {"order": "vqk", "flipped": True}),
    "a layer a head": (
        "Transformer",
        {"attention": "heads", "order": "kqv"},
        {"attention": "fused"},
    ),
    "part of a head rotates": (
        "Transformer",
        {"rotary": "halves", "share": 0.5},
        {"rotary": "pairs", "share": 0.5},
    ),
    "norms before the rotation": (
        "Transformer",
        {"rotary": "halves", "head_norm": True},
        {"rotary": "pairs", "head_norm": True},
    ),
    "patches": ("Vision", {}, {"unfolded": True}),
    "convolutions": ("Convolutions", {}, {"other": True}),
    "LSTM": ("Recurrent", {}, {"cells": True}),
    "GRU": ("Recurrent", {"kind": "GRU"}, {"kind": "GRU", "cells": True}),
    "another input": ("Crossing", {}, {"apart": True}),
    "stacked layers": ("Stacked", {}, {"stacked": True}),
}


@pytest.mark.parametrize("backwards", [False, True], ids=["there", "back"])
@pytest.mark.parametrize("pair", PAIRS)
def test_other_ways_to_write_a_model(pair, backwards):
    kind, *sides = PAIRS[pair]
    assert_ports(kind, *(reversed(sides) if backwards else sides))


def test_ties_are_kept_and_undone():
    model = trained("Transformer")
    port("Transformer", {}, {"attention": "fused"})
    state = torch.load("out.pt")
    assert state["head.weight"].data_ptr() == state["words.weight"].data_ptr()
    save_model(model, "in.safetensors")
    assert port("Transformer", {}, {"head": "own"}, "in.safetensors", "out.safetensors").ok
    assert_same_outputs("Transformer", model, {"head": "own"}, load_file("out.safetensors"))


def test_a_recipe_from_untrained_weights_ports_trained_ones():
    """Zero biases and equal norms would let a wrong pairing pass its proof."""
    new = {"attention": "woven", "flipped": True, "written_norm": True}
    torch.save(twins.Transformer(flipped=True).state_dict(), "in.pt")
    assert port("Transformer", {"flipped": True}, new, save_recipe="port.toml").ok
    model = trained("Transformer", flipped=True)
    assert doctor.fix("in.pt", "out.pt", recipe="port.toml", force=True).ok
    assert_same_outputs("Transformer", model, new)


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_wrong_step_fails_the_proof(monkeypatch, dry_run):
    find = PortWorker.find

    def with_a_swap(*arguments):
        found = find(*arguments)
        query, key = (f"blocks.1.attend.parts.{n}.weight" for n in (0, 1))
        swap = {query: found.formulas[key], key: found.formulas[query]}
        return replace(found, formulas=found.formulas | swap)

    monkeypatch.setattr(PortWorker, "find", with_a_swap)
    trained("Transformer", attention="fused")
    report = port("Transformer", {"attention": "fused"}, {}, dry_run=dry_run)
    (finding,) = report.findings
    assert report.exit_status == 1 and os.listdir() == ["in.pt"]
    assert finding.facts.parting.difference > 0
    assert finding.facts.parting.new.first.name.startswith("blocks.1.attend")


@pytest.mark.parametrize(
    ("change", "new_place", "old_place"),
    [
        ({"activation": "tanh"}, "blocks.0.feed.act", "blocks.0.feed.act"),
        ({"eps": 1e-12}, "blocks.0.before", "blocks.0.before"),
        ({"scale": 1}, "blocks.0.attend.out", "blocks.0.attend.out"),
        ({"depth": 1}, "head", "blocks.1.before"),
    ],
    ids=["activation", "epsilon", "scale", "depth"],
)
def test_models_that_differ_are_told_apart(monkeypatch, change, new_place, old_place):
    monkeypatch.setattr(search, "_PATIENCE", 40)
    trained("Transformer")
    report = port("Transformer", {}, change)
    (finding,) = report.findings
    parting = finding.facts.parting
    assert finding.rule == "models-differ" and os.listdir() == ["in.pt"]
    assert (parting.new.first.name, parting.old.first.name) == (new_place, old_place)
    assert all(place.path.endswith("twins.py") for place in finding.locations)


def test_what_the_new_model_lacks_is_named_and_never_lost_in_place():
    model = trained("Transformer", pooler=True)
    (file,) = port("Transformer", {"pooler": True}, {"attention": "fused"}).files
    assert file.repairs[1].keys == ("pooler.weight", "pooler.bias")
    assert_same_outputs("Transformer", model, {"attention": "fused"})
    with pytest.raises(doctor.DoctorError, match=r"no use for pooler\.weight"):
        port("Transformer", {"pooler": True}, {}, out=None, in_place=True, force=False)
    assert "pooler.weight" in torch.load("in.pt")


def test_a_training_checkpoint_keeps_its_other_entries():
    model = trained("Stacked")
    optimizer = torch.optim.Adam(model.parameters(), lr=0)
    model(torch.randn(2, 6)).sum().backward()
    optimizer.step()
    weights = {f"module.{name}": tensor for name, tensor in model.state_dict().items()}
    torch.save({"model": weights, "optimizer": optimizer.state_dict(), "epoch": 3}, "in.pt")
    (file,) = port("Stacked", {}, {"stacked": True}).files
    assert any("optimizer's state was not ported" in note for note in file.notes)
    assert torch.load("out.pt")["epoch"] == 3
    assert_same_outputs("Stacked", model, {"stacked": True}, torch.load("out.pt")["model"])
    assert port("Stacked", {}, {"stacked": True}, extract=True).ok
    assert_same_outputs("Stacked", model, {"stacked": True})


def test_a_cast_is_proved_against_weights_that_are_cast_alike():
    trained("Stacked")
    (file,) = port("Stacked", {}, {"stacked": True}, dtype="bfloat16").files
    assert torch.load("out.pt")["w"].dtype is torch.bfloat16 and "cast alike" in file.notes[0]


def test_an_input_from_a_file():
    model = trained("Crossing")
    torch.save({"x": torch.randn(2, 3, 32), "memory": torch.randn(2, 5, 32)}, "batch.pt")
    assert port("Crossing", {}, {"apart": True}, input="batch.pt").ok
    assert_same_outputs("Crossing", model, {"apart": True})


def test_the_file_must_fit_the_old_model():
    trained("Stacked")
    (file,) = port("Stacked", {"stacked": True}, {}).files
    assert file.output is None and "does not fit --from-model" in file.notes[0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"input": ()}, "needs --input"),
        (
            {"input": "float32[2,7]"},
            "--from-model cannot run on the input: RuntimeError in layers.0",
        ),
        ({"from_model": "gone.py:Net"}, "--from-model gone.py:Net: there is no file"),
        ({"from_model_args": "{"}, "--from-model-args is not JSON"),
        ({"model": None, "input": ()}, "--from-model needs --model"),
        ({"from_model": None, "from_model_args": {"a": 1}}, "needs --from-model"),
    ],
)
def test_mistakes_are_named(options, words):
    trained("Stacked")
    spec = "tests.support.twins:Stacked"
    with pytest.raises(doctor.DoctorError, match=words):
        given = {"model": spec, "from_model": spec, "input": "float32[2,6]"} | options
        doctor.fix("in.pt", "out.pt", **given)
