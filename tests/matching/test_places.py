"""Where the weights sit in a file that holds more."""

import shlex

import pytest
import torch

import checkpoint_doctor as doctor
from tests.support.files import save, save_sharded
from tests.support.judge import assert_same_tensors, problems
from tests.support.models import Classifier, Tagger, assert_repairs


def test_the_suggested_command_keeps_both_raw_and_averaged_weights(cli, spec):
    raw, averaged = (torch.nn.DataParallel(Classifier()).state_dict() for _ in range(2))
    save({"ema": averaged, "model": raw, "step": torch.nn.functional.relu})
    assert doctor.inspect("in.pt").files[0].weight_places == ("model", "ema")
    model = Classifier()
    said = cli("inspect", "in.pt", "--model", spec(model)).out
    assert cli(*shlex.split(said.rpartition("Next: ckpt-doctor")[2])).status == 0
    fixed = torch.load("fixed.pt")
    model.load_state_dict(fixed["model"])
    assert torch.equal(fixed["ema"]["module.fc.weight"], averaged["module.fc.weight"])
    assert torch.equal(model.fc.weight, raw["module.fc.weight"])


def test_two_encoders_are_found_although_the_head_is_new(spec):
    encoders = torch.nn.ModuleDict({"query": Classifier(), "key": Classifier()})
    report = doctor.inspect(save(encoders.state_dict()), model=spec(Classifier(classes=3)))
    assert sorted(problems(report)) == ["nested-weights", "shape-mismatch"]
    assert report.files[0].weight_places == ("query", "key")


def test_a_trainers_segment_in_the_middle_is_a_safe_rename(spec):
    original = Tagger()
    save({k.replace("blocks.", "blocks.model."): v for k, v in original.state_dict().items()})
    assert_repairs(spec, original, Tagger())


def test_a_pickled_graph_module_is_extracted():
    model = torch.fx.symbolic_trace(Tagger().blocks)
    assert doctor.fix(save(model), "out.pt", extract=True).ok
    assert_same_tensors(model.state_dict(), torch.load("out.pt"))


def test_drop_takes_the_keys_that_inspect_shows_even_with_extract():
    save({"model": Classifier().state_dict(), "epoch": 1})
    doctor.fix("in.pt", "out.pt", extract=True, drop=["model/fc.*", "bn.*"])
    with pytest.raises(doctor.DoctorError, match="matches no key"):
        doctor.fix("in.pt", "empty.pt", extract=True, drop="*model*")
    assert list(torch.load("out.pt")) == ["conv.weight", "conv.bias"]


def test_one_shard_is_not_filled_up_with_untrained_values(spec):
    save_sharded(Classifier().state_dict())
    report = doctor.inspect("model/model-00001-of-00009.safetensors", model=spec(Classifier()))
    (found,) = report.findings
    assert (found.rule, found.severity) == ("ungathered-shards", "error")
    assert (found.repair, found.facts.kind()) == (None, "one-piece")
