"""A saved recipe does again what its plan did: to the same input, and to others of its kind."""

import argparse
import shutil
import tempfile
import tomllib
from contextlib import chdir
from pathlib import Path
from unittest import mock

import pytest
import safetensors.torch
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import checkpoint_doctor as doctor
from checkpoint_doctor.core.steps import compute, derive, drop, formula, guess, rename
from checkpoint_doctor.repair.plan import PlannedChange
from fuzz.recipes import SEED, make_input
from tests.support.faults import faulty_checkpoints
from tests.support.files import listing, read, save, write
from tests.support.judge import assert_same_tensors, notes, tied
from tests.support.models import Tagger


def content(path):
    return listing(path) if Path(path).is_dir() else read(path)


def saved(path, out="out.pt", **options):
    """Save a recipe, see that it gives the same bytes, and return its text."""
    first = doctor.fix(path, out, save_recipe="r.toml", force=True, **options)
    return replayed(path, out, first, salvage=options.get("salvage", False))


def replayed(path, out, first, **options):
    expected = content(out)
    shutil.rmtree(out) if Path(out).is_dir() else Path(out).unlink()
    again = doctor.fix(path, out, recipe="r.toml", **options)
    assert content(out) == expected, read("r.toml").decode()
    grades = ({repair.grade for repair in r.files[0].repairs} - {"safe"} for r in (first, again))
    assert next(grades) == next(grades)
    return read("r.toml").decode()


def with_steps(path, *rounds):
    """Save the recipe of a plan with these steps, as a port or a rule would make them."""

    def add(planner, _):
        for steps in rounds:
            planner.add_round(PlannedChange(guess("rearranged", steps)))

    with mock.patch("checkpoint_doctor.repair.draft.repair_container", add):
        first = doctor.fix(path, "out.pt", save_recipe="r.toml", force=True)
    return replayed(path, "out.pt", first)


FLAGS = {
    "unsafe": st.just(True),
    "salvage": st.just(True),
    "plain": st.just(True),
    "extract": st.just(True),
    "dtype": st.sampled_from(["float16", "bfloat16"]),
    "rename": st.sampled_from(["blocks=layers", "=net.", "blocks.0=blocks.7"]),
    "drop": st.sampled_from(["*.norm.*", "*blocks.1.*"]),
    "map_location": st.just("cuda:0"),
    "ignore": st.just("non-contiguous"),
}


@given(
    faulty_checkpoints(),
    st.fixed_dictionaries({}, optional=FLAGS),
    st.sampled_from(["out.pt", "out.pt", "out.safetensors", "out.npz", "shards"]),
    st.booleans(),
)
def test_any_fix_replays_to_the_same_bytes(spec, make, flags, out, has_model):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        path, model = make()
        flags |= {"model": spec(model)} if has_model else {}
        flags |= {"max_shard_size": "1KB"} if out == "shards" else {}
        try:
            first = doctor.fix(path, out, save_recipe="r.toml", **flags)
        except doctor.DoctorError as error:
            assert "recipe" not in str(error) and not Path("r.toml").exists()
            return
        if first.files[0].output is None:
            assert not Path("r.toml").exists()
        elif b"fresh(" not in read("r.toml"):
            replayed(path, out, first, salvage=flags.get("salvage", False))


def layers(count):
    shapes = {"qkv": (12, 4), "gate": (3, 4), "up": (5, 4), "rot": (8, 4), "ln_1": (4,)}
    state = {f"h.{n}.{k}": torch.randn(shape) for n in range(count) for k, shape in shapes.items()}
    return {"wte": torch.randn(7, 4), **state, "ln_f": torch.randn(4)}


def port_of_layer(n):
    old, new = f"h.{n}.", f"layers.{n}."
    halves = formula("reshape", f"{old}rot", shape=(2, 2, 2, -1))
    pairs = formula("reshape", formula("permute", halves, axes=(0, 2, 1, 3)), shape=(8, -1))
    thirds = {
        new + name: formula("slice", f"{old}qkv", axis=0, start=4 * at, stop=4 * at + 4)
        for at, name in enumerate("qkv")
    }
    fused = formula("concatenate", f"{old}gate", f"{old}up", axis=0)
    return [thirds, {f"{new}mlp": fused}, {f"{new}rot": pairs}, {f"{new}norm": f"{old}ln_1"}]


@pytest.mark.parametrize("as_one_step", [False, True])
def test_a_port_is_short_and_applies_to_more_layers(as_one_step):
    parts = [part for n in range(3) for part in port_of_layer(n)]
    whole = [{key: term for part in parts for key, term in part.items()}]
    steps = [*map(compute, whole if as_one_step else parts), derive({"head": "wte"})]
    text = with_steps(save(layers(3)), steps)
    assert '"layers.{i}.k" = "slice(h.{i}.qkv, axis=0, start=4, stop=8)"' in text
    assert len(text.splitlines()) < 18

    report = doctor.fix(save(deep := layers(12)), "deep.pt", recipe="r.toml")
    assert [repair.grade for repair in report.files[0].repairs] == ["guess"]
    expected = {"wte": deep["wte"], "head": deep["wte"], "ln_f": deep["ln_f"]}
    for n in range(12):
        own = dict(zip("qkv", deep[f"h.{n}.qkv"].chunk(3), strict=True))
        own["mlp"] = torch.cat([deep[f"h.{n}.gate"], deep[f"h.{n}.up"]])
        own["rot"] = deep[f"h.{n}.rot"].view(2, 2, 2, 4).transpose(1, 2).reshape(8, 4)
        own["norm"] = deep[f"h.{n}.ln_1"]
        expected |= {f"layers.{n}.{name}": tensor for name, tensor in own.items()}
    assert_same_tensors(expected, found := torch.load("deep.pt"))
    assert tied(found["head"], found["wte"])


ODD_NAMES = ["a.{}", "{}.b", "c{}", "d.{}.e.1", "{{{}}}", "it's {}", '"{}"\n', "é,{})", "0{}"]


@given(st.data())
def test_any_steps_replay_to_the_same_bytes(data):
    names = data.draw(st.lists(st.sampled_from(ODD_NAMES), min_size=2, max_size=3, unique=True))
    keys = data.draw(st.permutations([name.format(n) for name in names for n in range(3)]))
    save({key: torch.randn(2, 4) for key in keys})
    steps = []
    for name in names:
        kind = data.draw(st.sampled_from(["rename", "drop", "turn", "both", "split", "tie", "cut"]))
        shift = data.draw(st.integers(0, 2))
        for n in data.draw(st.sets(st.integers(0, 2), min_size=1)):
            old, new = name.format(n), "new." + name.format(n + shift)
            turned = compute({old: formula("permute", old, axes=(1, 0))})
            top, bottom = (formula("slice", old, axis=0, start=s, stop=s + 1) for s in (0, 1))
            steps += {
                "rename": [rename(old, new)],
                "drop": [drop(old)],
                "turn": [turned],
                "both": [turned, rename(old, new)],
                "split": [compute({new: top, old: bottom})],
                "tie": [derive({new: old})],
                "cut": [compute({new: top})],
            }[kind]
    with_steps("in.pt", data.draw(st.permutations(steps)))


def test_some_layers_stay_some_layers():
    keys = [f"{name}{n}.w" for name in ("layers.", "fc") for n in (1, 2)]
    state = {key: torch.randn(2) for key in ["layers.0.w", *keys]}
    assert '"layers.{i=1..2}.w"' in saved(save(state), drop=keys)
    more = {"layers.3.w": torch.randn(2), "fc3.w": torch.randn(2), "layers.1.w2": torch.randn(2)}
    report = doctor.fix(save(state | more), "more.pt", recipe="r.toml")
    assert list(torch.load("more.pt")) == ["layers.0.w", *more]
    assert "stop short of layers.3.w and fc3.w" in notes(report)


def test_layers_with_unequally_many_experts():
    keys = [f"l.{n}.e.{e}.w" for n in range(3) for e in range(3)]
    save({key: torch.randn(2) for key in keys})
    text = with_steps("in.pt", [drop(key) for key in keys if key != "l.1.e.2.w"])
    assert len(tomllib.loads(text)["change"][0]["drop"]) == 3


def test_a_wrapper_is_one_entry_and_a_dry_run_saves_it(cli, spec):
    save({f"module.{key}": tensor for key, tensor in Tagger().state_dict().items()})
    done = cli("fix", "--in", "in.pt", "--model", spec(Tagger()), "--dry-run", "--save-recipe", "r")
    assert "Saved the recipe r" in done.said and sorted(listing()) == ["in.pt", "r"]
    assert tomllib.loads(read("r").decode())["change"][0]["rename"] == {"module.{name}": "{name}"}
    save({f"module.{key}": tensor for key, tensor in Tagger(depth=5).state_dict().items()})
    assert cli("fix", "--in", "in.pt", "--out", "out.pt", "--recipe", "r").status == 0
    Tagger(depth=5).load_state_dict(torch.load("out.pt"))


def test_untrained_values_need_the_model(spec):
    save({k: v for k, v in Tagger().state_dict().items() if k != "blocks.1.mix.weight"})
    model = spec(Tagger())
    report = doctor.fix("in.pt", "out.pt", model=model, unsafe=True, save_recipe="r.toml")
    assert "cannot be applied without --model" in notes(report)
    with pytest.raises(doctor.DoctorError, match=r"line \d+: blocks.1.mix.weight takes untrained"):
        doctor.fix("in.pt", "again.pt", recipe="r.toml")
    replayed("in.pt", "out.pt", report, model=model)


def test_recorded_ties_and_plain_objects():
    safetensors.torch.save_model(Tagger(tie=True), "in.safetensors")
    saved("in.safetensors", "out.safetensors", rename="embed=wte")
    saved("in.safetensors", "out.pt")
    assert "plain = true" in saved(
        save({"w": torch.ones(2), "a": argparse.Namespace()}), plain=True
    )


def test_a_container_is_mended_again():
    assert "leave" not in saved(save({"w": torch.ones(2)}, pickle_protocol=4))
    assert torch.load("out.pt")["w"].tolist() == [1, 1]


def test_the_outputs_name_chooses_the_format():
    saved(save({"model": {"a": torch.ones(2)}}), "out.safetensors", dtype="float16")
    doctor.fix("in.pt", "other.pt", recipe="r.toml")
    assert torch.load("other.pt")["a"].dtype == torch.float16
    assert doctor.inspect("other.pt").files[0].format == "torch-zip"


def test_salvage_is_not_done_to_a_whole_file():
    data = read(save(state := {f"w{n}": torch.randn(900) for n in range(4)}))
    saved(write("cut.pt", data[:-6000]), salvage=True)
    doctor.fix("in.pt", "whole.pt", recipe="r.toml")
    assert_same_tensors(state, torch.load("whole.pt"))


def test_a_config_is_edited_again():
    sizes = {"vocab_size": 9, "n_positions": 4, "n_embd": 4, "n_layer": 1, "n_head": 1}
    model = transformers.GPT2Model(transformers.GPT2Config(**sizes))
    model.config.vocab_size = 7
    model.save_pretrained("model")
    text = """version = 1\n[[change]]\nconfigure."config.json" = '{"attn_pdrop": 0.5}'"""
    saved("model", "out", recipe=write("mine.toml", text), dtype="bfloat16")
    loaded = transformers.GPT2Model.from_pretrained("out")
    assert (loaded.dtype, loaded.config.attn_pdrop) == (torch.bfloat16, 0.5)
    report = doctor.fix("model", "alone.pt", recipe="r.toml")
    assert "was not applied to config.json" in notes(report)


def test_a_cast_of_tensors_that_are_written_while_they_are_read():
    saved(save({"w": torch.randn(1024, 512)}), dtype="float16")


def test_a_version_1_recipe_keeps_its_meaning():
    state = make_input(Path("in.pt"))
    report = doctor.fix("in.pt", "out.pt", recipe=SEED)
    assert [repair.grade for repair in report.files[0].repairs] == ["safe", "guess", "safe", "safe"]
    expected = {"embed": state["embed"], "head": state["embed"]}
    for n in (0, 1):
        expected[f"layers.{n}.q"] = state[f"h.{n}.qk"][:2]
        expected[f"layers.{n}.k"] = state[f"h.{n}.qk"][2:].t()
        expected[f"layers.{n}.ab"] = torch.cat([state[f"h.{n}.a"], state[f"h.{n}.b"]]).half()
        expected[f"norms.{n + 1}"] = state[f"h.{n}.norm"]
    assert_same_tensors(expected, found := torch.load("out.pt"))
    assert found["layers.1.q"].stride() == (1, 2)
