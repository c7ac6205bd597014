"""--rename, --drop and --dtype."""

import os

import pytest
import safetensors.torch
import torch

import checkpoint_doctor as doctor
from tests.support.files import save, write
from tests.support.judge import assert_same, assert_same_tensors, notes, problems, tied
from tests.support.models import Classifier, Tagger

KEYS = ["fc.weight", "fc2.weight", "body.fc.weight"]


@pytest.mark.parametrize(
    ("rename", "expected"),
    [
        (["fc=head"], ["head.weight", "fc2.weight", "body.fc.weight"]),
        (["body.="], None),
        (["body.fc.weight=w"], ["fc.weight", "fc2.weight", "w"]),
        (["*.weight=*.w"], ["fc.w", "fc2.w", "body.fc.w"]),
        (["=net."], [f"net.{key}" for key in KEYS]),
        (["fc=fc2", "fc2=fc"], ["fc2.weight", "fc.weight", "body.fc.weight"]),
        (["fc2=fc"], None),
    ],
)
def test_a_rename_keeps_order_and_values_unless_it_collides(rename, expected):
    state = {key: torch.randn(2) for key in KEYS}
    save(state)
    if expected is None:
        with pytest.raises(doctor.DoctorError, match=r"fc\.weight"):
            doctor.fix("in.pt", "out.pt", rename=rename)
    else:
        doctor.fix("in.pt", "out.pt", rename=rename)
        assert_same(dict(zip(expected, state.values(), strict=True)), torch.load("out.pt"))


def test_metadata_follows_a_rename():
    doctor.fix(save(Classifier().state_dict()), "out.pt", rename={"bn": "norm"})
    metadata = torch.load("out.pt")._metadata
    assert (metadata["norm"], "bn" in metadata) == ({"version": 2}, False)


@pytest.mark.parametrize("edit", [{"rename": "fd=x"}, {"drop": "head.*"}])
def test_a_pattern_that_matches_nothing_is_an_error(edit):
    with pytest.raises(doctor.DoctorError, match="matches no key"):
        doctor.fix(save(Classifier().state_dict()), "out.pt", **edit)
    assert os.listdir() == ["in.pt"]


def trainer_state():
    model = Tagger(tie=True)
    optimizer = torch.optim.Adam(model.parameters())
    model().sum().backward()
    optimizer.step()
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": 3}


def test_drop_takes_keys_and_whole_entries():
    state = trainer_state()
    doctor.fix(save(state), "out.pt", drop=["optimizer", "out.*"])
    del state["optimizer"], state["model"]["out.weight"]
    assert_same(state, torch.load("out.pt"))


def test_dtype_casts_floats_alone_and_keeps_ties():
    state = trainer_state() | {"steps": torch.tensor(70_001), "z": torch.ones(1).cfloat()}
    assert doctor.fix(save(state), "out.pt", dtype="bf16").ok
    cast = torch.load("out.pt")
    for key, tensor in state["model"].items():
        assert_same(tensor.bfloat16(), cast["model"][key])
    assert tied(cast["model"]["embed.weight"], cast["model"]["out.weight"])
    assert_same([state["steps"], state["z"]], [cast["steps"], cast["z"]])
    moments = cast["optimizer"]["state"][0]
    assert (moments["exp_avg"].dtype, moments["step"].dtype) == (torch.bfloat16, torch.float32)


def test_an_overflowing_cast_needs_consent():
    weight = torch.tensor([1.0, 70000.0])
    with pytest.raises(doctor.DoctorError, match="overflow float16, such as 70000"):
        doctor.fix(save({"weight": weight}), "out.pt", dtype="float16")
    report = doctor.fix("in.pt", "out.pt", dtype="float16", unsafe=True)
    assert (report.files[0].repairs[-1].safety, problems(report)) == ("unsafe", ["non-finite"])
    assert_same(weight.half(), torch.load("out.pt")["weight"])


def test_a_rename_may_not_take_the_name_of_an_entry_that_is_no_tensor():
    with pytest.raises(doctor.DoctorError, match="two entries"):
        doctor.fix(save({"w": torch.ones(1), "epoch": 3}), "out.pt", rename="w=epoch")


def test_a_cast_spares_moments_that_would_vanish_and_says_which_weights_do():
    state = trainer_state() | {"tiny": torch.tensor([1e-9])}
    moments = state["optimizer"]["state"][0]["exp_avg_sq"].fill_(1e-12)
    report = doctor.fix(save(state), "out.pt", dtype="float16")
    assert_same(moments, torch.load("out.pt")["optimizer"]["state"][0]["exp_avg_sq"])
    assert "exp_avg_sq" in notes(report)
    assert "tiny were too small" in notes(report)


@pytest.mark.parametrize("is_flat", [False, True])
def test_a_cast_spares_second_moments_that_would_lose_their_digits(is_flat):
    moments = torch.full((2,), 8e-8)
    assert 0 < moments.half()[0] < 0.8 * moments[0]
    nested = {"state": {0: {"exp_avg_sq": moments}}, "param_groups": [{"params": [0]}]}
    save({"w": torch.ones(2)} | ({"w.exp_avg_sq": moments} if is_flat else {"optimizer": nested}))
    assert "exp_avg_sq were not cast" in notes(doctor.fix("in.pt", "out.pt", dtype="float16"))
    out = torch.load("out.pt")
    kept = out["w.exp_avg_sq"] if is_flat else out["optimizer"]["state"][0]["exp_avg_sq"]
    assert_same(moments, kept)
    assert out["w"].dtype is torch.float16
    assert "not cast" not in notes(doctor.fix("in.pt", "wide.pt", dtype="bfloat16"))


def test_a_cast_leaves_a_quantized_layer_working():
    model = torch.ao.quantization.quantize_dynamic(torch.nn.Sequential(torch.nn.Linear(2, 2)))
    expected = model(torch.ones(1, 2))
    doctor.fix(save(model.state_dict()), "out.pt", dtype="float16")
    model.load_state_dict(torch.load("out.pt"))
    assert torch.equal(model(torch.ones(1, 2)), expected)


def test_one_of_a_pickled_modules_tied_keys_cannot_be_dropped():
    with pytest.raises(doctor.DoctorError, match="cannot be left out alone"):
        doctor.fix(save(Tagger(tie=True)), "out.pt", drop="out.weight")


def test_edits_reach_the_ties_that_save_model_recorded():
    original = Tagger(tie=True)
    safetensors.torch.save_model(torch.nn.DataParallel(original), "in.safetensors")
    assert doctor.fix("in.safetensors", "out.pt", rename="module.=").ok
    assert_same_tensors(original.state_dict(), torch.load("out.pt"))

    assert doctor.fix("in.safetensors", "out.safetensors", rename="module.=").ok
    assert safetensors.torch.load_model(Tagger(tie=True), "out.safetensors") == (set(), [])
    with safetensors.safe_open("out.safetensors", "pt") as file:
        assert file.metadata() == {"format": "pt", "out.weight": "embed.weight"}

    for dropped, kept in (("embed", "out"), ("out", "embed")):
        doctor.fix("out.safetensors", "less.pt", drop=[f"{dropped}.*", "blocks.*"], force=True)
        assert_same_tensors({f"{kept}.weight": original.out.weight}, torch.load("less.pt"))


def test_a_dry_run_judges_the_output_and_not_the_input():
    write("ckpt-doctor.toml", 'max-size = "30KB"')
    save({"w": torch.ones(10_000)})
    assert problems(doctor.fix("in.pt", dry_run=True)) == ["too-large"]
    assert not doctor.fix("in.pt", dry_run=True, dtype="float16", to="safetensors").findings


def test_writing_nothing_is_never_a_success(cli):
    result = cli("fix", "--in", write("in.pt", "<html>"), "--out", "o.pt", "--fail-on", "never")
    assert (result.status, "web page" in result.said) == (2, True)


def test_a_cast_keeps_counters_and_casts_single_weights():
    count = torch.tensor(2051.0)
    model = {"w": torch.ones(2), "logit_scale": count / 1000, "ema.num_updates": count.clone()}
    state = {"model": model, "t": count.clone(), "progress": {"epoch": count.view(1).clone()}}
    doctor.fix(save(state), "out.pt", dtype="bfloat16")
    found = torch.load("out.pt")
    assert found["model"]["w"].dtype == found["model"]["logit_scale"].dtype == torch.bfloat16
    counters = found["t"], found["progress"]["epoch"], found["model"]["ema.num_updates"]
    assert [counter.item() for counter in counters] == [2051] * 3
