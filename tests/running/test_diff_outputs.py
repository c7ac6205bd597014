"""`diff` with a model: what a change of the weights or the config does to the outputs."""

import json
import runpy
import shutil
from pathlib import Path

import jsonschema
import pytest
import torch
import transformers

import checkpoint_doctor as doctor
from tests.support import ROOT
from tests.support.pretrained import IDS, edit, llama, logits, reloaded

pytestmark = pytest.mark.usefixtures("in_process")

SOURCE = """
import torch
from torch import nn

def net():
    return nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 16), nn.Linear(16, 5))

def example():
    return torch.linspace(-40, 40, 256).view(64, 4).sin()
"""
RUN = {"model": "net.py:net", "input": "net.py:example"}
WORDS = ["diff", "a.pt", "b.pt", "--model", "net.py:net", "--input", "net.py:example"]


@pytest.fixture
def model():
    Path("net.py").write_text(SOURCE)
    built = runpy.run_path("net.py")["net"]().requires_grad_(False)
    torch.save(built.state_dict(), "a.pt")
    return built


def figures(a, b):
    a, b = a.double(), b.double()
    return float((b - a).norm() / a.norm()), float((a * b).sum() / a.norm() / b.norm())


def test_a_cast_runs_in_its_own_dtype(model, cli):
    x = runpy.run_path("net.py")["example"]()
    a, b = model(x), model.bfloat16()(x.bfloat16())
    torch.save(model.state_dict(), "b.pt")
    report = cli(*WORDS, "--format", "json").json
    jsonschema.validate(report, json.loads((ROOT / "docs/report.schema.json").read_text()))
    (output,) = report["outputs"]
    assert (output["relative_error"], output["cosine"]) == pytest.approx(figures(a, b), rel=1e-4)
    assert output["top_agreement"] == float((a.argmax(1) == b.argmax(1)).float().mean())


def test_the_error_enters_at_the_layer_that_was_changed(model, cli):
    model[2].weight.mul_(1.01)
    torch.save(model.state_dict(), "b.pt")
    report = doctor.diff("a.pt", "b.pt", rtol=0.1, **RUN)
    assert (report.changes, report.equal) == ((), False)
    moved = [(own.name, own.input_error > 0, own.output_error > 0) for own in report.layers]
    assert moved == [
        ("0", False, False),
        ("1", False, False),
        ("2", False, True),
        ("3", True, True),
    ]
    assert f"{report.outputs[0].relative_error:.3g}" in cli(*WORDS).out
    assert cli(*WORDS, "--format", "html").out.count("<rect") == len(moved)
    assert doctor.diff("a.pt", "a.pt", **RUN).equal


def test_each_folder_runs_with_its_own_config(cli):
    llama(initializer_range=0.3).save_pretrained("a")
    edit(Path(shutil.copytree("a", "b"), "config.json"), hidden_act="relu")
    torch.save({"input_ids": IDS}, "ids.pt")
    report = doctor.diff("a", "b", input="ids.pt")
    (output,) = report.outputs
    wanted = figures(logits(reloaded("a")), logits(reloaded("b")))
    assert (output.relative_error, output.cosine) == pytest.approx(wanted, rel=1e-3)
    first = next(own for own in report.layers if own.output_error)
    assert first.name == "model.layers.0.mlp.act_fn"


@pytest.mark.parametrize(
    "options",
    [{"model": None}, {"input": ()}, {"fast": True}, {"input": "float32[2,3]"}, {"second": "c.pt"}],
)
def test_a_model_that_cannot_run_is_an_error(model, options):
    torch.save({"0.bias": model[0].bias}, "c.pt")
    with pytest.raises(doctor.DoctorError):
        doctor.diff(**{"first": "a.pt", "second": "a.pt", **RUN, **options})


def test_codes_are_not_run_without_their_scales_and_run_once_dequantized(model):
    scale = model[2].weight.abs().max() / 127
    codes = (model[2].weight / scale).round().to(torch.int8)
    torch.save(model.state_dict() | {"2.weight": codes, "2.weight_scale": scale}, "b.pt")
    with pytest.raises(doctor.DoctorError):
        doctor.diff("a.pt", "b.pt", **RUN)
    doctor.fix("b.pt", "c.pt", model=RUN["model"], unsafe=True)
    assert 0 < doctor.diff("a.pt", "c.pt", **RUN).outputs[0].relative_error < 0.02


def test_pictures_are_cast_for_a_folder_of_16_bits():
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    model = transformers.ResNetForImageClassification(config)
    model.save_pretrained("a")
    model.bfloat16().save_pretrained("b")
    (output,) = doctor.diff("a", "b", input="float32[2,3,32,32]").outputs
    assert 0 < output.relative_error < 0.1


@pytest.mark.parametrize("changed", [slice(None), slice(70_000, 70_100)])
def test_weights_have_a_relative_error_and_a_cosine_beside_a_mask(changed):
    a = torch.randn(150_000)
    b = a.clone()
    b[changed] += torch.randn(150_000)[changed]
    wanted = figures(a[1:], b[1:])
    for name, values in (("a.pt", a), ("b.pt", b)):
        torch.save({"w": values.index_fill(0, torch.tensor([0]), -torch.inf)}, name)
    (change,) = doctor.diff("a.pt", "b.pt").changes
    assert (change.values.relative_error, change.values.cosine) == pytest.approx(wanted)
