"""Causes that lie in the keys."""

import sys
import types
from collections import OrderedDict

import pytest
import safetensors.torch
import torch
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

import checkpoint_doctor as doctor
from checkpoint_doctor.matching.guessing import look_alikes
from tests.support.files import save, write
from tests.support.judge import (
    assert_same,
    assert_same_tensors,
    finding,
    load_fails,
    problems,
    tied,
)
from tests.support.models import Classifier, Stateful, Tagger, assert_repairs, assert_same_outputs


def renamed(state, rename):
    return OrderedDict((rename(key), value) for key, value in state.items())


def inside(name, model):
    return nn.ModuleDict({name: model})


WRAPPED = {
    "DataParallel": lambda m: nn.DataParallel(m).state_dict(),
    "torch.compile": lambda m: torch.compile(m, backend="eager").state_dict(),
    "both": lambda m: inside("module", inside("_orig_mod", m)).state_dict(),
    "a trainer": lambda m: inside("model", m).state_dict(),
    "a trainer under DDP": lambda m: inside("module", inside("net", m)).state_dict(),
    "in the middle": lambda m: renamed(
        m.state_dict(),
        lambda key: "_fsdp_wrapped_module." + key.replace("n.", "n._checkpoint_wrapped_module."),
    ),
}


@pytest.mark.parametrize("wrapper", WRAPPED)
def test_wrapper_segments_are_one_finding_with_a_safe_repair(spec, wrapper):
    original = Classifier()
    state = WRAPPED[wrapper](original)
    assert load_fails(Classifier(), state)
    (found,) = doctor.inspect(save(state), model=spec(Classifier())).findings
    assert (found.rule, found.side, found.repair) == ("renamed-keys", "pair", "safe")
    assert found.keys == tuple(state)
    assert_repairs(spec, original, Classifier())
    if hasattr(state, "_metadata"):
        assert torch.load("out.pt")._metadata == original.state_dict()._metadata


def test_a_prefix_that_the_file_lacks_is_added(spec):
    original, fresh = Classifier(), inside("backbone", Classifier())
    assert doctor.fix(save(original.state_dict()), "out.pt", model=spec(fresh)).ok
    fresh.load_state_dict(torch.load("out.pt"))
    assert_same_outputs(original, fresh.backbone)
    assert torch.load("out.pt")._metadata["backbone.bn"] == {"version": 2}


def test_a_model_that_really_has_such_segments_raises_no_alarm(spec):
    model = inside("module", Tagger())
    model.module.blocks[0] = checkpoint_wrapper(model.module.blocks[0])
    assert not doctor.inspect(save(model.state_dict()), model=spec(model)).findings


def test_gamma_and_beta_are_renamed_only_where_the_model_says(spec):
    def build():
        model = Tagger()
        model.blocks[0].gamma = nn.Parameter(torch.randn(6))
        return model

    original = build()
    old = {"norm.weight": "norm.gamma", "norm.bias": "norm.beta"}
    save(renamed(original.state_dict(), lambda key: key[:9] + old.get(key[9:], key[9:])))
    assert problems(doctor.inspect("in.pt", model=spec(build()))) == ["renamed-keys"]
    assert_repairs(spec, original, build())


@pytest.mark.parametrize("saved_with_old_api", [True, False])
def test_weight_norms_two_apis_are_translated(spec, saved_with_old_api):
    old, new = Classifier(), Classifier()
    nn.utils.weight_norm(old.conv)
    nn.utils.parametrizations.weight_norm(new.conv)
    original, fresh = (old, new) if saved_with_old_api else (new, old)
    report = doctor.inspect(save(original.state_dict()), model=spec(fresh))
    # The newer API has a hook for the older one's names.
    assert report.ok is saved_with_old_api
    assert finding(report, "renamed-keys").repair == "safe"
    assert_repairs(spec, original, fresh)


def test_other_renames_are_suggested_and_need_consent(spec):
    original = Classifier()
    save(renamed(original.state_dict(), lambda key: key.replace("fc.", "classifier.")))
    report = doctor.fix("in.pt", "out.pt", model=spec(Classifier()))
    assert (problems(report), report.files[0].repairs) == (["renamed-keys"], ())
    assert ("classifier.weight", "fc.weight") in report.findings[0].facts.examples
    assert [r.safety for r in assert_repairs(spec, original, Classifier(), unsafe=True)] == [
        "unsafe"
    ]
    assert_repairs(spec, original, Classifier(), rename={"classifier": "fc"})


def attention(*names, depth=12):
    layers = (nn.ModuleDict({name: nn.Linear(2, 2) for name in names}) for _ in range(depth))
    return nn.ModuleList(layers)


def test_the_sorted_keys_of_safetensors_are_guessed_by_name_and_never_by_order(spec):
    old, new = attention("query", "key", "value", "dense"), attention("q", "k", "v", "o")
    path = save(old.state_dict(), "in.safetensors")
    assert doctor.fix(path, "out.pt", model=spec(new), unsafe=True).ok
    assert_same_tensors(
        dict(zip(new.state_dict(), old.state_dict().values(), strict=True)), torch.load("out.pt")
    )
    report = doctor.inspect(path, model=spec(attention("one", "two", "three", "four")))
    assert problems(report) == ["missing-key"]
    assert report.findings[0].facts.kind() == "ambiguous-keys"


def test_100_000_keys_with_nothing_in_common_are_not_compared_in_pairs(monkeypatch):
    monkeypatch.setattr(look_alikes, "likeness", lambda *_, **__: pytest.fail("compared"))
    old, new = ([f"{stem}{n}" for n in range(100_000)] for stem in ("old", "new"))
    found = look_alikes.pair_look_alikes(old, new, lambda *_: True, ordered=True)
    assert found.pairs == dict(zip(old, new, strict=True))


def test_a_buffer_that_became_non_persistent_is_dropped_only_if_equal(spec):
    def build():
        model = Tagger()
        model.register_buffer("position_ids", torch.arange(9).expand(1, 9), persistent=False)
        return model

    original = build()
    save({**original.state_dict(), "position_ids": torch.arange(9)[None]})
    assert_repairs(spec, original, build())

    save({**original.state_dict(), "position_ids": torch.arange(9).flip(0)[None]})
    report = doctor.fix("in.pt", "other.pt", model=spec(build()))
    assert finding(report, "unexpected-key").repair == "unsafe"
    assert "position_ids" in torch.load("other.pt")


def test_an_absent_batch_counter_matters_only_if_metadata_promises_it(spec):
    original = Classifier()
    state = original.state_dict()
    del state["bn.num_batches_tracked"]
    assert not load_fails(Classifier(), dict(state))
    assert doctor.inspect(save(dict(state)), model=spec(Classifier())).ok

    assert load_fails(Classifier(), state)
    save(state)
    assert_repairs(spec, original, Classifier())
    averaging = doctor.inspect("in.pt", model=spec(Classifier(momentum=None)))
    assert finding(averaging, "missing-key").repair == "unsafe"


def test_an_absent_tied_key_is_healthy_in_safetensors_and_restored_in_torch(spec):
    original, fresh = Tagger(tie=True), Tagger(tie=True)
    safetensors.torch.save_model(original, "in.safetensors")
    report = doctor.inspect("in.safetensors", model=spec(fresh))
    assert finding(report, "missing-key").severity == "info"
    assert safetensors.torch.load_model(fresh, "in.safetensors") == (set(), [])

    save(safetensors.torch.load_file("in.safetensors"))
    assert problems(doctor.inspect("in.pt", model=spec(fresh))) == ["missing-key"]
    assert_repairs(spec, original, Tagger(tie=True))
    repaired = torch.load("out.pt")
    assert tied(repaired["embed.weight"], repaired["out.weight"])


def test_a_tie_conflict_is_never_resolved_unasked(spec):
    state, model = Tagger().state_dict(), spec(Tagger(tie=True))
    report = doctor.fix(save(state), "out.pt", model=model, unsafe=True)
    assert finding(report, "tie-conflict").keys == ("embed.weight", "out.weight")
    assert_same_tensors(state, torch.load("out.pt"))

    assert doctor.fix("in.pt", "chosen.pt", model=model, drop="out.weight").ok
    assert torch.equal(torch.load("chosen.pt")["out.weight"], state["embed.weight"])
    state["out.weight"] = state["embed.weight"].clone()
    assert not doctor.inspect(save(state), model=model).findings


def test_weights_are_found_in_a_trainers_dict_and_extracted(spec):
    original = Classifier()
    save({"epoch": 3, "state_dict": inside("model", original).state_dict(), "loss": torch.ones(())})
    report = doctor.inspect("in.pt", model=spec(Classifier()))
    assert finding(report, "nested-weights").facts.path == "state_dict"

    assert doctor.fix("in.pt", "nested.pt", model=spec(Classifier())).ok
    assert list(torch.load("nested.pt")) == ["epoch", "state_dict", "loss"]
    assert not load_fails(Classifier(), torch.load("nested.pt")["state_dict"])
    assert_repairs(spec, original, Classifier(), extract=True)


def test_an_average_beside_the_raw_weights_needs_a_key(spec):
    average = Classifier()
    save({"model": Classifier().state_dict(), "ema": average.state_dict()})
    with pytest.raises(doctor.DoctorError, match=r"model and ema\. Choose with --key"):
        doctor.fix("in.pt", "out.pt", model=spec(Classifier()), extract=True)
    with pytest.raises(doctor.DoctorError, match="Did you mean `ema`"):
        doctor.inspect("in.pt", key="emma")
    assert_repairs(spec, average, Classifier(), extract=True, key="ema")


def test_a_pickled_module_whose_class_has_gone_is_extracted(spec, monkeypatch):
    old_home = types.ModuleType("old_home")
    old_home.Net = type("Net", (Classifier,), {"__module__": "old_home"})
    original = old_home.Net()
    original.register_buffer("cache", torch.ones(2), persistent=False)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "old_home", old_home)
        save(original)
    with pytest.raises(ModuleNotFoundError):
        torch.load("in.pt", weights_only=False)
    assert_repairs(spec, original, Classifier(), extract=True)


def test_only_narrows_the_file_and_the_model(spec):
    save(Classifier(classes=2).state_dict())
    assert doctor.inspect("in.pt", model=spec(Classifier()), only=["conv.*", "bn.*"]).ok
    assert not doctor.inspect("in.pt", model=spec(Classifier()), only="fc.*").ok
    with pytest.raises(doctor.DoctorError, match="matches no key"):
        doctor.inspect("in.pt", model=spec(Classifier()), only="head.*")


def test_a_manifest_names_the_same_cause_as_the_model(cli, spec):
    save(nn.DataParallel(Classifier(kernel=2)).state_dict())
    write("net.json", cli("manifest", "--model", spec(Classifier()), "--out", "-").out)
    live, stored = (doctor.inspect("in.pt", model=m) for m in (spec(Classifier()), "net.json"))
    assert problems(live) == ["renamed-keys", "shape-mismatch"]
    assert [(f.keys, f.facts.replace(repair=None)) for f in stored.findings] == [
        (f.keys, f.facts.replace(repair=None)) for f in live.findings
    ]


def test_a_guessed_rename_takes_batchnorm_along(spec):
    original = Classifier()
    save(renamed(original.state_dict(), lambda key: key.replace("bn.", "norm.")))
    assert problems(doctor.inspect("in.pt", model=spec(Classifier()))) == ["renamed-keys"]
    assert_repairs(spec, original, Classifier(), unsafe=True)


def test_a_sequential_that_gained_activations_is_renumbered(spec):
    old = nn.Sequential(*(nn.Linear(3, 3) for _ in range(3)))
    new = nn.Sequential(nn.Linear(3, 3), nn.ReLU(), nn.Linear(3, 3), nn.ReLU(), nn.Linear(3, 3))
    assert problems(doctor.inspect(save(old.state_dict()), model=spec(new))) == ["renamed-keys"]
    assert doctor.fix("in.pt", "out.pt", model=spec(new), unsafe=True).ok
    new.load_state_dict(torch.load("out.pt"))
    assert_same_tensors(old.state_dict(), nn.Sequential(*new[::2]).state_dict())


def test_a_model_that_is_in_one_state_dict_twice_needs_a_key(spec):
    pair = nn.ModuleDict({"student": Classifier(), "teacher": Classifier()})
    (found,) = doctor.inspect(save({"net": pair.state_dict()}), model=spec(Classifier())).findings
    assert (found.rule, found.severity) == ("nested-weights", "error")
    assert found.facts.rivals == ("net/teacher",)
    assert_repairs(spec, pair.teacher, Classifier(), key="net/teacher", extract=True)
    assert torch.load("out.pt")._metadata == pair.teacher.state_dict()._metadata


def test_keys_are_not_renamed_in_just_one_of_two_places(spec):
    save({name: nn.DataParallel(Classifier()).state_dict() for name in ("model", "ema")})
    with pytest.raises(doctor.DoctorError, match="Choose with --key"):
        doctor.fix("in.pt", "out.pt", model=spec(Classifier()))


def test_unsafe_never_replaces_a_whole_file_with_untrained_values(spec):
    state = Tagger().state_dict()
    assert not doctor.fix(save(state), "out.pt", model=spec(Classifier()), unsafe=True).ok
    assert_same_tensors(state, torch.load("out.pt"))


@pytest.mark.parametrize("extract", [False, True])
def test_entries_that_are_no_tensors_lose_a_wrappers_prefix_too(spec, extract):
    def build():
        return nn.Sequential(Stateful(), torch.ao.nn.quantized.dynamic.Linear(2, 2))

    original, model = build(), build()
    save(nn.DataParallel(original).state_dict())
    assert problems(doctor.inspect("in.pt", model=spec(model))) == ["renamed-keys"]
    assert doctor.fix("in.pt", "out.pt", model=spec(model), extract=extract).ok
    model.load_state_dict(torch.load("out.pt"))
    assert_same(original[0].notes, model[0].notes)


def test_two_parts_of_a_model_are_not_extracted_as_one_of_them():
    parts = {"body": nn.Linear(90, 90).state_dict(), "head": nn.Linear(2, 1).state_dict()}
    with pytest.raises(doctor.DoctorError, match="body and head"):
        doctor.fix(save(parts), "out.pt", extract=True)
    doctor.fix("in.pt", "out.pt", extract=True, key="/")
    assert list(torch.load("out.pt")) == ["body.weight", "body.bias", "head.weight", "head.bias"]
