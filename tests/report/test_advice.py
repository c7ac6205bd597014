"""The command after "Next:" works, and loses no trained value."""

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
from itertools import pairwise
from unittest import mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import checkpoint_doctor as doctor
from checkpoint_doctor.diagnosis.examine import Examiner
from tests.support import FIXTURES
from tests.support.faults import faulty_checkpoints
from tests.support.files import save, save_sharded, transposed, write
from tests.support.judge import assert_same, assert_same_tensors, finding, load_fails, problems
from tests.support.models import Tagger
from tests.support.objects import Foreign


def weights_of(path):
    """Load as a user would, and find the model's weights."""
    if os.path.isdir(path):
        shards = (torch.load(f"{path}/{n}") for n in os.listdir(path) if n.endswith("tensors"))
        return {key: tensor for shard in shards for key, tensor in shard.items()}
    loaded = torch.load(path)
    return loaded.get("model", loaded)


@settings(max_examples=150)
@given(case=faulty_checkpoints(), with_model=st.booleans(), fast=st.booleans())
def test_following_the_advice_works_and_loses_nothing(cli, spec, case, with_model, fast):
    shutil.rmtree("work", ignore_errors=True)
    os.mkdir("work")
    with contextlib.chdir("work"):
        path, model = case()
        (file,) = doctor.inspect(path, model=spec(model) if with_model else None, fast=fast).files
        if file.next is None:
            assert not any(
                f.repair == "safe" and f.severity == "warning" for f in file.findings[:1]
            )
            return
        result = cli(*file.next[1:], "--format", "json")
        assert result.status in (0, 1), result.said
        (done,) = result.json["files"]
        lost = {r["rule"] for r in done.get("repairs", ()) if r["grade"] == "loss"}
        assert lost <= {"truncated", "checksum-mismatch"}
        if result.status == 0 and with_model and done.get("output") and done["format"] != "npz":
            state = weights_of(done["output"])
            state.setdefault("out.weight", state["embed.weight"])
            assert not load_fails(model, state)


@pytest.mark.parametrize("path", sorted((FIXTURES / "broken").iterdir()), ids=lambda p: p.name)
def test_the_advice_for_each_fixture_works(cli, path):
    if (words := doctor.inspect(path).files[0].next) is None:
        assert not problems(doctor.inspect(path))
    else:
        assert cli(*words[1:]).status == 0
        assert_same(torch.load(path), torch.load("fixed.pt"))


def test_a_guess_is_proposed_unless_a_loss_would_come_with_it(spec):
    state = {key.replace("down", "project"): value for key, value in Tagger().state_dict().items()}
    assert "--unsafe" in doctor.inspect(save(state), model=spec(Tagger())).files[0].next
    save(state | {"aux.weight": torch.randn(5, 7)})
    assert doctor.inspect("in.pt", model=spec(Tagger())).files[0].next is None


@pytest.mark.skipif(not shutil.which("bash"), reason="needs a shell")
@pytest.mark.parametrize(
    "name", ["weights", "-w.pt", "it's é.pt", "a\nb.pt", "##[x].pt", "fixed.pt"]
)
def test_the_printed_command_survives_any_name(cli, name):
    state = transposed()
    write("fixed.pt", "an earlier output")
    save(state, f"./{name}")
    printed = cli("inspect", "--", name).out.rpartition("Next: ckpt-doctor")[2]
    subprocess.run(["bash", "-c", f"{sys.executable} -m checkpoint_doctor {printed}"], check=True)
    assert_same(state, torch.load("fixed-2.pt"))


def test_a_folder_is_repaired_from_inside_it(cli):
    state = transposed()
    save_sharded(state, suffix=".bin")
    with contextlib.chdir("model"):
        assert cli(*doctor.inspect(".").files[0].next[1:]).status == 0
    assert_same_tensors({"w": state["w"]}, torch.load("fixed/pytorch_model-00001-of-00002.bin"))


def test_the_advice_repeats_what_was_ignored():
    save({**transposed(), "e": torch.ones(1).expand(3)})
    assert doctor.inspect("in.pt", ignore="expanded").files[0].next[-2:] == ("--ignore", "expanded")


def test_the_advice_repeats_every_input(spec):
    model = nn.Bilinear(3, 4, 2, bias=False)
    save({"weight": torch.randn(4, 3, 2).permute(2, 1, 0)})
    inputs = ["float32[1,3]", "input2=float32[1,4]"]
    with mock.patch.object(Examiner, "run", lambda _, subject: subject):
        words = doctor.inspect("in.pt", model=spec(model), input=inputs).files[0].next
    assert [word for flag, word in pairwise(words) if flag == "--input"] == inputs


def test_with_a_model_the_verdict_says_whether_the_file_fits(cli, spec):
    def judged(model):
        options = ["--model", spec(model)]
        (file,) = cli("inspect", "in.pt", *options, "--format", "json").json["files"]
        return file["fits"], cli("inspect", "in.pt", *options).out.split("\n\n")[-1]

    save({"weight": torch.randn(3, 2).t()})
    verdicts = [judged(nn.Linear(3, 2, bias=False)), judged(nn.Linear(3, 2))]
    write("in.pt", "<html>")
    verdicts.append(judged(nn.Linear(3, 2)))
    assert [fits for fits, _ in verdicts] == [True, False, None]
    assert len({last_line for _, last_line in verdicts}) == 3
    assert "--model" in cli("inspect", save({"weight": torch.randn(3, 2)})).out


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("protocol", [2, 4])
def test_an_object_in_the_way_is_dropped_and_every_network_is_kept(cli, legacy, protocol):
    kept = {"gen": nn.Linear(3, 3).state_dict(), "disc": nn.Linear(2, 2).state_dict(), "epoch": 3}
    objects = {"cfg": Foreign(), "act": nn.functional.relu, "args": argparse.Namespace(lr=0.1)}
    torch.save(
        kept | objects, "in.pt", pickle_protocol=protocol, _use_new_zipfile_serialization=not legacy
    )
    report = doctor.inspect("in.pt")
    assert report.files[0].next is None
    options = report.findings[0].hint.split("`")[1].split()
    assert cli(*options, "--in", "in.pt", "--out", "fixed.pt").status == 0
    assert_same(kept | {"args": {"lr": 0.1}}, torch.load("fixed.pt"))


def test_an_object_that_is_held_twice_is_not_promised_to_go():
    shared = Foreign()
    state = {"model": nn.Linear(3, 3).state_dict(), "cfg": shared, "pair": (torch.ones(1), shared)}
    assert not doctor.inspect(save(state)).findings[0].facts.drop


def test_extraction_is_not_proposed_where_it_would_lose_other_weights(spec):
    model = nn.Linear(3, 3)
    for other in (nn.Linear(2, 2), nn.Parameter(torch.ones(1))):
        assert doctor.inspect(save({"model": model, "other": other})).files[0].next is None
        assert "--extract" in doctor.inspect("in.pt", model=spec(model)).files[0].next
    save({"model": model, "optimizer": torch.optim.Adam(model.parameters())})
    assert "--extract" in doctor.inspect("in.pt", model=spec(model)).files[0].next
    assert "--extract" in doctor.inspect(save(model)).files[0].next


@pytest.mark.parametrize("as_object", [False, True])
def test_extraction_is_not_proposed_where_it_would_lose_the_optimizer(spec, as_object):
    model = nn.Linear(3, 3)
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(3)).sum().backward()
    optimizer.step()
    save({"model": model, "optimizer": optimizer if as_object else optimizer.state_dict()})
    for options in ({}, {"model": spec(model)}, {"resume": True, "key": "model"}):
        report = doctor.inspect("in.pt", **options)
        assert report.files[0].next is None
        assert finding(report, "needs-unsafe-load").facts.has_optimizer
    assert "--extract" in doctor.inspect("in.pt", key="model").files[0].next


@pytest.mark.parametrize("others", [{}, {"cfg": Foreign()}], ids=["alone", "with a class"])
def test_objects_that_a_program_reads_are_not_proposed_to_become_plain_data(spec, others):
    model = nn.Linear(3, 3)
    save({"model": model.state_dict(), "args": argparse.Namespace(lr=0.1)} | others)
    assert doctor.inspect("in.pt").files[0].next is None
    assert "--plain" not in (doctor.inspect("in.pt", model=spec(model)).files[0].next or ())
