"""A recipe that is wrong, or is for another checkpoint, is refused with its line."""

import os
import random
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import torch

import checkpoint_doctor as doctor
from checkpoint_doctor.core import limits
from fuzz.mutate import mutated
from fuzz.recipes import SEED, exercise_recipe, make_input, miswritten
from tests.support import ROOT
from tests.support.files import read, save, write

HEAD = "version = 1\n[[change]]\n"


def computing(text):
    return f'{HEAD}[change.compute]\n"x" = "{text}"'


DOUBLING = "version = 1\n" + '[[change]]\ncompute = { b = "add(b, b)" }\n' * 60
REFUSALS = {
    "empty": ("", 1, "starts with `version = 1`"),
    "newer": ("\nversion = 2", 2, "Upgrade"),
    "not toml": (HEAD + "drop = [a]", 3, "not valid TOML"),
    "misspelt": (HEAD + 'dorp = ["b"]', 3, "Did you mean `drop`"),
    "no change": ('version = 1\n[change.rename]\n"b" = "c"', 2, "[[change]]"),
    "idle": (HEAD, 2, "does nothing"),
    "grade": (HEAD + 'grade = "fine"', 3, "safe, extras, guess, loss"),
    "unquoted": (HEAD + '[change.rename]\nl.0.w = "c"', 4, "needs quotes"),
    "no match": (HEAD + 'drop = [\n"b",\n"h.{i}.w"]', 5, "matches nothing: in.pt has no `h.{i}.w`"),
    "second block": (HEAD + 'drop = ["b"]\n[[change]]\ndrop = ["b"]', 5, "matches nothing"),
    "one layer lacks": (HEAD + '[change.compute]\n"{i}" = "add(l.{i}.w, l.{i}.v)"', 4, "`l.1.v`"),
    "no tensor": (HEAD + '[change.cast]\n"epoch" = "float16"', 4, "epoch is not a tensor"),
    "onto a key": (HEAD + '[change.rename]\n"l.0.w" = "b"', 4, "leave the key b twice"),
    "onto an entry": (HEAD + '[change.add]\n"epoch" = "b"', 4, "leave the key epoch twice"),
    "two to one": (HEAD + '[change.rename]\n"b" = "c"\n"l.0.w" = "c"', 5, "line 4 makes it too"),
    "layers to one": (HEAD + '[change.rename]\n"l.{i}.w" = "c"', 4, "leave the key c twice"),
    "one to two": (HEAD + '[change.rename]\n"l.{i}.w" = "{i}"\n"l.1.w" = "c"', 5, "on line 4 too"),
    "said twice": (HEAD + '[change.rename]\n"b" = "c"\n"b" = "d"', 5, "given twice"),
    "loose blank": (HEAD + '[change.rename]\n"b" = "{i}"', 4, "must have {i}"),
    "odd blank": (HEAD + 'drop = ["{layer}"]', 3, "is not a blank"),
    "below zero": (HEAD + '[change.rename]\n"l.{i}.w" = "{i-1}"', 4, "would be -1"),
    "operation": (computing("permut(b, axes=[0])"), 4, "Did you mean `permute`?"),
    "code": (computing("__import__('os').system('ls')"), 4, "is not an operation"),
    "argument": (computing("permute(b, dims=[0])"), 4, "Write permute(KEY, axes=)"),
    "lacking": (computing("slice(b, axis=0)"), 4, "lacks start and stop"),
    "type": (computing("reshape(b, shape=4)"), 4, "shape takes a list"),
    "operands": (computing("add(b)"), 4, "wrong number of tensors"),
    "open": (computing("add(b, b"), 4, "ends where a comma or `)` should be"),
    "shape": (computing("reshape(b, shape=[3])"), 4, "[4] cannot take the shape [3]"),
    "constant": (computing("constant(values=[1e30], dtype=int8)"), 4, "x cannot be computed"),
    "wider model": (computing("slice(b, axis=0, start=0, stop=2)"), 4, "leave out part of b"),
    "strides": (HEAD + '[change.lay-out]\n"l.0.w" = [0, 1]', 4, "do not fit l.0.w"),
    "overflow": (HEAD + '[change.cast]\n"b" = "float16"', 4, "overflow float16"),
    "extras": (HEAD + '[change.extract]\n"{name}" = "{name}"', 2, "would leave out epoch"),
    "weights": (HEAD + 'grade = "extras"\n[change.extract]\n"b" = "b"', 2, 'grade = "loss"'),
    "config": (HEAD + '[change.configure]\n"config.json" = "a = 1"', 4, "takes JSON"),
    "config code": (
        HEAD + """[change.configure]\nc = '{"auto\\u005fmap": 1}'""",
        4,
        "chooses code",
    ),
    "deep": (computing("cast(" * 9999), 4, "nests past the limit"),
    "deep toml": ("a = " + "[" * 9999, 1, "nests too deeply"),
    "dotted": ("a." * 99999 + "a = 1", 1, "too many dots"),
    "growth": (computing(f"resample(b, axis=0, size={10**10})"), 4, "would grow to"),
    "inner growth": (computing(f"norm(resample(b, axis=0, size={10**12}), axes=[0])"), 4, "grow"),
    "doubling": (DOUBLING, 27, "operations for one tensor"),
    "rounds": (DOUBLING + DOUBLING[11:], 203, "100 rounds"),
}


@pytest.fixture
def checkpoint():
    state = {key: torch.randn(2, 2) for key in ("l.0.w", "l.0.v", "l.1.w")}
    return save(state | {"b": torch.full((4,), 1e6), "epoch": 3})


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_names_the_line(name, checkpoint, cli):
    text, line, words = REFUSALS[name]
    done = cli("fix", "--in", checkpoint, "--out", "out.pt", "--recipe", write("r.toml", text))
    assert done.status == 2 and not os.path.exists("out.pt")
    assert f"r.toml, line {line}: " in done.said and words in done.said


def test_what_is_not_a_recipe(checkpoint):
    large = write("large.toml", "#" * (limits.RECIPE_BYTES + 1))
    for path, words in [(large, "4.0 MiB"), ("gone", "be read"), (checkpoint, "not a recipe")]:
        with pytest.raises(doctor.DoctorError, match=words):
            doctor.fix(checkpoint, dry_run=True, recipe=path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_as_windows_saves_it(encoding, checkpoint):
    text = (HEAD + '[change.rename]\n"b" = "é"\n').replace("\n", "\r\n")
    doctor.fix(checkpoint, "out.pt", recipe=write("my recipé.txt", text.encode(encoding)))
    assert "é" in torch.load("out.pt")


def test_saving_replaces_nothing_unasked(checkpoint):
    before = read(checkpoint), read(write("r.toml", "mine"))
    for path, force in [("r.toml", True), (checkpoint, True), ("out.pt", True), ("no/r", True)]:
        with pytest.raises(doctor.DoctorError):
            doctor.fix(checkpoint, "out.pt", drop="b", save_recipe=path, force=force)
    assert (read(checkpoint), read("r.toml")) == before and not os.path.exists("out.pt")
    doctor.fix(checkpoint, dry_run=True, dtype="float64", save_recipe="saved.toml")
    with pytest.raises(doctor.DoctorError):
        doctor.fix(checkpoint, dry_run=True, drop="b", save_recipe="saved.toml")
    doctor.fix(checkpoint, dry_run=True, drop="b", save_recipe=Path("saved.toml"), force=True)
    assert tomllib.loads(read("saved.toml").decode())["change"][0]["drop"] == ["b"]


def test_applying_imports_no_torch():
    make_input(Path("in.pt"))
    code = "import sys, checkpoint_doctor as d; d.fix('in.pt', 'o.pt', recipe=sys.argv[1]); "
    subprocess.run(
        [sys.executable, "-c", code + "assert 'torch' not in sys.modules", SEED], check=True
    )


def test_any_mistake_is_applied_or_refused(tmp_path):
    make_input(path := tmp_path / "in.pt")
    dice, text = random.Random(0), SEED.read_text()
    applied = [exercise_recipe(miswritten(text, dice), path) for _ in range(300)]
    applied += [exercise_recipe(mutated(text.encode(), dice), path) for _ in range(100)]
    assert any(applied) and not all(applied)


def test_the_page_has_every_limit():
    page = (ROOT / "docs/recipes.md").read_text(encoding="utf-8")
    for name in ("ROUNDS", "DEPTH", "OPERATIONS", "MATCHES"):
        assert f" {getattr(limits, f'RECIPE_{name}'):,} " in page
