import codecs
import json

import pytest
import torch

import checkpoint_doctor as doctor
from tests.support import process
from tests.support.files import read, save, write
from tests.support.judge import finding, problems
from tests.support.models import Tagger


@pytest.fixture
def model(cli, spec):
    tagger = Tagger(tie=True)
    tagger.register_buffer("clé", torch.ones(2))
    save(tagger.state_dict())
    assert cli("manifest", "--model", spec(tagger), "--out", "net.json").status == 0
    return tagger


def test_a_manifest_has_one_tensor_a_line(model):
    lines = [line for line in read("net.json").decode().splitlines() if '"key"' in line]
    rows = [json.loads(line.rstrip(",")) for line in lines]
    assert [(r["key"], r["shape"], r["stride"]) for r in rows] == [
        (key, list(t.shape), list(t.stride())) for key, t in model.state_dict().items()
    ]
    assert rows[-1]["tied_to"] == "embed.weight"


def test_every_command_on_files_works_without_torch(model):
    save(Tagger().state_dict(), "other.pt")
    absent = "import sys; sys.modules['torch'] = None"
    statuses = {
        "check in.pt --model net.json": 0,
        "check other.pt --model net.json": 1,
        "inspect in.pt --stats": 0,
        "fix --in in.pt --out out.safetensors --dtype bfloat16": 0,
        "diff in.pt out.safetensors": 1,
    }
    for words, status in statuses.items():
        assert process.run(*words.split(), setup=absent).returncode == status, words


def test_hashes_survive_a_conversion_but_not_a_change(cli, model):
    assert cli("manifest", "in.pt", "--hashes", "--out", "net.json").status == 0
    doctor.fix("in.pt", "out.safetensors")
    assert doctor.check("out.safetensors", model="net.json").ok
    model.blocks[1].mix.bias.data[0] += 1e-6
    report = doctor.check(save(model.state_dict()), model="net.json")
    assert finding(report, "hash-mismatch").keys == ("blocks.1.mix.bias",)


def test_an_expanded_model_is_blamed_through_its_manifest(cli, spec):
    layer = torch.nn.Module()
    layer.register_buffer("loc", torch.ones(1).expand(3))
    cli("manifest", "--model", spec(layer), "--out", "net.json")
    report = doctor.check(save({"loc": torch.ones(3)}), model="net.json")
    assert finding(report, "expanded").side == "model"


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(json.loads(text), sort_keys=True, ensure_ascii=False, indent=4),
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(model, respell):
    save(Tagger(width=8).state_dict())
    clean = doctor.check("in.pt", model="net.json")
    assert problems(clean)
    write("net.json", respell(read("net.json").decode()))
    assert doctor.check("in.pt", model="net.json") == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('version": 1', 'version": 2', "line 2: version 2 needs a newer"),
        ('"loader"', '"laoder"', "line 4: `laoder` is unknown. Did you mean `loader`"),
        ("[11, 6]", "[11, -6]", "line 9: tensor embed.weight: sizes must be whole"),
        ("[11, 6]", "[11, 6", "line 9, column"),
        ("[11, 6]", '[11, 6], "shape": []', "line 9: `shape` is given twice"),
        ("blocks.0.norm.bias", "blocks.0.norm.weight", "line 11: .* listed twice"),
        ("float32", "flaot32", "line 8: .*Did you mean `float32`"),
    ],
)
def test_a_broken_manifest_gets_its_line(model, old, new, message):
    write("net.json", read("net.json").decode().replace(old, new, 1))
    with pytest.raises(doctor.DoctorError, match=f"net.json, {message}"):
        doctor.check("in.pt", model="net.json")


def test_a_manifest_replaces_only_a_manifest(cli, model):
    before = read("in.pt")
    assert cli("manifest", "in.pt", "--out", "in.pt").status == 2
    assert cli("manifest", "in.pt", "--out", "in.pt", "--force").status == 2
    assert read("in.pt") == before


def test_tensors_without_a_hash_are_named(cli):
    save({"w": torch.ones(2), "links": torch.eye(2).to_sparse()})
    cli("manifest", "in.pt", "--hashes", "--out", "net.json")
    assert "no hashes for links." in cli("check", "in.pt", "--model", "net.json").said
