"""Which files of a folder are its checkpoint, and what each is for."""

import json
import os

import pytest
import torch
from transformers import BertConfig, BertModel

import checkpoint_doctor as doctor
from checkpoint_doctor.bundles import registry
from checkpoint_doctor.bundles.interface import BundleKind, Contents
from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.files.locate import locate
from checkpoint_doctor.formats.detect import read_file
from tests.support.files import RunsCommand, read, save, save_sharded, weights, write
from tests.support.judge import finding, problems


def test_a_folder_of_shards_names_its_parts():
    save_sharded(weights(2))
    write("model/config.json", '{"size": 8}')
    with locate("model") as place:
        bundle = open_checkpoint(place).bundle
        assert [part.name for part in bundle.having(Role.INDEX)] == ["model.safetensors.index.json"]
        assert [part.settings() for part in bundle.having(Role.CONFIG)] == [{"size": 8}]
        keys = [t.key for part in bundle.having(Role.WEIGHTS) for t in part.checkpoint().tensors]
        assert keys == list(weights(2))


def test_a_part_beside_the_weights_still_faces_the_gate(monkeypatch):
    parts = {"net.pt": Role.WEIGHTS, "adam.pt": Role.OPTIMIZER}
    kind = BundleKind(
        name="run",
        find=lambda _, names: [Contents(parts)] if "net.pt" in names else [],
        read=lambda folder, _: read_file(folder.child("net.pt").open()),
    )
    monkeypatch.setattr(registry, "KINDS", [kind, *registry.KINDS])
    save(weights(), "run/net.pt")
    save(RunsCommand(), "run/adam.pt")
    report = doctor.check("run")
    assert [file.path for file in report.files] == ["run", "run/adam.pt"]
    assert [own.rule for own in report.files[1].findings] == ["needs-unsafe-load"]
    assert finding(doctor.inspect("run"), "needs-unsafe-load").part == "adam.pt"


def configure(name):
    config = json.loads(read("bert/config.json"))
    write("bert/config.json", json.dumps(config | {"transformers_weights": name}))


@pytest.fixture
def bert():
    sizes = {"hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 1}
    model = BertModel(BertConfig(vocab_size=8, num_hidden_layers=1, **sizes))
    model.save_pretrained("bert")
    return model


@pytest.mark.parametrize("name", ["other.safetensors", "sub/other.safetensors"])
def test_the_file_that_the_config_names_is_judged_and_mended(bert, name):
    state = bert.state_dict() | {"pooler.dense.bias": torch.full((4,), torch.nan)}
    save(state, f"bert/{name}", metadata={"format": "pt"})
    configure(name)
    assert BertModel.from_pretrained("bert").pooler.dense.bias.isnan().all()
    assert problems(doctor.inspect("bert")) == ["non-finite"]
    doctor.fix("bert", "out", dtype="float16")
    loaded = BertModel.from_pretrained("out", dtype=torch.float32)
    assert loaded.pooler.dense.bias.isnan().all()
    assert torch.equal(loaded.pooler.dense.weight, bert.pooler.dense.weight.half().float())


@pytest.mark.parametrize("options", [{"to": "torch"}, {"max_shard_size": 500}])
def test_weights_that_the_config_names_keep_their_name(bert, options):
    os.rename("bert/model.safetensors", "bert/other.safetensors")
    configure("other.safetensors")
    with pytest.raises(doctor.DoctorError, match="transformers_weights"):
        doctor.fix("bert", "out", **options)
    assert not os.path.exists("out")


def test_an_index_that_the_config_names(bert):
    bert.save_pretrained("bert/sub", max_shard_size=900)
    configure("sub/model.safetensors.index.json")
    with pytest.raises(OSError, match="model-0000"):
        BertModel.from_pretrained("bert")
    assert problems(doctor.inspect("bert")) == ["shard-index"]


@pytest.mark.parametrize("name", ["lost.safetensors", "../x.safetensors", "weights.bin"])
def test_a_config_that_names_what_cannot_load(bert, name):
    configure(name)
    with pytest.raises((OSError, ValueError)):
        BertModel.from_pretrained("bert")
    for report in (doctor.inspect("bert"), doctor.check(".")):
        assert finding(report, "shard-index").facts.measured == {"file": name}
