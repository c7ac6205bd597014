"""Rules that need no model. Each test shows the harm in torch, or that there is none."""

import argparse
import math
import os

import pytest
import torch
from torch import nn

import checkpoint_doctor as doctor
from checkpoint_doctor.rules.registry import RULES
from tests.support import FIXTURES
from tests.support.files import RunsCommand, read, save, save_from_gpu, transposed, write
from tests.support.judge import assert_same_tensors, finding, notes, problems

NAN = math.nan


def only_finding(value, **options):
    (found,) = doctor.inspect(save(value, **options)).findings
    return found


@pytest.mark.parametrize(
    "make", [lambda: torch.randn(3).expand(4, 3), lambda: torch.randn(9).unfold(0, 3, 1)]
)
def test_overlap_is_expanded_and_not_also_non_contiguous(make):
    found = only_finding({"w": make()})
    assert (found.rule, found.severity, found.side) == ("expanded", "warning", "file")
    assert not doctor.inspect("in.pt", ignore="expanded").findings


def test_the_error_that_non_contiguous_quotes_is_torchs():
    found = only_finding(transposed())
    with pytest.raises(RuntimeError) as caught:
        torch.load("in.pt")["w"].view(-1)
    assert (found.rule, found.keys, found.repair) == ("non-contiguous", ("w",), "safe")
    assert any(symptom in str(caught.value) for symptom in RULES[found.rule].symptoms)
    assert found.facts.stride == torch.load("in.pt")["w"].stride()


@pytest.mark.parametrize("value", [NAN, math.inf, -math.inf])
@pytest.mark.parametrize("dtype", [torch.float64, torch.half, torch.bfloat16, torch.complex64])
def test_one_bad_value_is_found_in_any_block(value, dtype):
    weight = torch.ones(300_000, dtype=dtype)
    weight[-1] = value
    found = only_finding({"fc.bias": torch.ones(2), "fc.weight": weight})
    assert (found.rule, found.severity, found.keys) == ("non-finite", "error", ("fc.weight",))


def test_a_nan_outside_the_view_is_no_finding_but_one_in_a_mask_or_a_sparse_tensor_is():
    assert not doctor.inspect(save({"w": torch.tensor([1.0, NAN, 1.0])[2:]})).findings
    assert only_finding({"mask": torch.tensor([[0, NAN]])}).rule == "non-finite"
    assert only_finding({"w": torch.tensor([0, NAN]).to_sparse()}).rule == "non-finite"


def test_a_negative_variance_gives_nan_in_eval_mode():
    norm = nn.BatchNorm1d(2).eval()
    norm.running_var[1] = -0.5
    assert norm(torch.ones(1, 2)).isnan().any()
    assert only_finding(norm.state_dict()).rule == "negative-variance"


def test_a_file_saved_without_its_data_is_all_zero():
    with torch.serialization.skip_data():
        save({"a": torch.randn(3)})
    assert not torch.load("in.pt")["a"].any()
    assert problems(doctor.inspect("in.pt")) == ["all-zero"]
    assert only_finding({"fc.weight": torch.zeros(4, 4)}, path="z.safetensors").rule == "all-zero"


def test_a_meta_tensor_is_an_error():
    found = only_finding({"w": torch.empty(3, device="meta"), "b": torch.ones(1)})
    assert (found.rule, found.keys) == ("meta-tensor", ("w",))


def test_a_device_tag_is_only_an_info():
    report = doctor.inspect(save_from_gpu({"w": torch.ones(2)}))
    assert (finding(report, "device-tag").severity, report.ok) == ("info", True)
    assert not doctor.inspect("in.pt", fail_on="info").ok


def test_foreign_globals_are_named():
    found = only_finding({"args": argparse.Namespace(), "w": torch.ones(1)})
    assert (found.rule, found.severity) == ("needs-unsafe-load", "warning")
    for name in torch.serialization.get_unsafe_globals_in_checkpoint("in.pt"):
        assert name in found.facts.names


@pytest.mark.parametrize("legacy", [False, True])
def test_no_command_runs_a_checkpoints_code(cli, spec, legacy):
    model = nn.Linear(2, 2)
    found = only_finding({"model": model.state_dict(), "x": RunsCommand()}, legacy=legacy)
    assert found.severity == "error"
    assert [name.rpartition(".")[2] for name in found.facts.names] == ["system"]

    assert cli("check", "in.pt", "--model", spec(model)).status == 1
    assert cli("fix", "--in", "in.pt", "--out", "kept.pt", "--dtype", "half").status == 1
    assert cli("fix", "--in", "in.pt", "--out", "out.pt", "--extract").status == 0
    assert cli("diff", "in.pt", "out.pt").status == 0
    assert cli("manifest", "in.pt", "--hashes", "--out", "-").status == 0
    doctor.load(nn.Linear(2, 2), "in.pt")
    assert not os.path.exists("ran")
    assert_same_tensors(model.state_dict(), torch.load("out.pt"))


@pytest.mark.parametrize(
    ("real", "claimed"), [("in.pt", "x.safetensors"), ("in.safetensors", "x.pt")]
)
def test_a_misleading_suffix_is_mended_in_place(real, claimed):
    state = {"w": torch.randn(3)}
    write(claimed, read(save(state, real)))
    with pytest.raises(Exception, match=r"header|load|range|stack"):
        torch.load(claimed)
    assert problems(doctor.inspect(claimed)) == ["wrong-suffix"]
    assert doctor.fix(claimed, in_place=True).ok
    assert_same_tensors(state, torch.load(claimed))


def _flat_lstm():
    flat = torch.randn(4000)
    return {"ih": flat[:2000].view(50, 40), "hh": flat[2000:].view(40, 50)}


def _observed():
    observer = torch.ao.quantization.MinMaxObserver()
    return nn.Sequential(nn.Linear(2, 2), observer).state_dict()


def _trained():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4))
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.randn(2, 3, 5, 5)).square().sum().backward()
    optimizer.step()
    return {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "rng": torch.get_rng_state(),
        "best_loss": torch.tensor(math.inf),
        "best": math.inf,
    }


HEALTHY = {
    "odd stride on a size of 1": lambda: {"w": torch.randn(4).as_strided((1, 4, 1), (0, 1, 99))},
    "empty tensors": lambda: {"a": torch.empty(0, 3).t(), "b": torch.ones(1).expand(0, 5)},
    "a causal mask": lambda: {"bias": nn.Transformer.generate_square_subsequent_mask(4)},
    "an observer's ranges": _observed,
    "views that cover a flat buffer": _flat_lstm,
    "a zero bias": lambda: {"weight": torch.randn(3), "bias": torch.zeros(5000)},
    "a training run": _trained,
    "ties": lambda: dict.fromkeys("ab", torch.randn(600)),
    "a little slack": lambda: {"w": torch.randn(3000)[:2000]},
    "infinities that are meant": lambda: {
        "attn_weight_mask": torch.tensor([[1.0, -math.inf]]),
        "bucket_edges": torch.tensor([-math.inf, 0, math.inf]),
        "log_prior": torch.tensor([-0.5, -math.inf]),
    },
    "a fresh Adagrad": lambda: torch.optim.Adagrad(nn.Linear(50, 50).parameters()).state_dict(),
    "a bare tensor": lambda: torch.randn(3),
    "no tensors": lambda: {"epoch": 3},
}


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_file_raises_no_alarm_and_is_copied_as_it_is(name, legacy):
    assert not doctor.inspect(save(HEALTHY[name](), legacy=legacy)).findings
    assert doctor.fix("in.pt", "out.pt").ok
    assert read("out.pt") == read("in.pt")


def test_notes_say_what_was_not_examined_in_this_file():
    assert not notes(doctor.inspect(FIXTURES / "healthy/transformer.safetensors"))
    fast = doctor.inspect(save({"a": torch.tensor(NAN), "b": torch.ones(1)}), fast=True)
    assert (fast.ok, fast.files[0].values_read) == (True, False)
    assert "Values were not read" in notes(fast)
    narrowed = doctor.inspect("in.pt", only="b")
    assert narrowed.ok
    assert "1 tensor unexamined" in notes(narrowed)


@pytest.mark.parametrize("name", ["score_proj", "mask_token", "min_weight"])
def test_a_learnt_tensor_is_not_excused_by_a_word_in_its_name(name):
    assert only_finding({name: torch.tensor([1.0, -math.inf])}).rule == "non-finite"


def test_a_nan_among_a_trainers_metrics_is_an_info():
    found = only_finding({"model": nn.Linear(2, 2).state_dict(), "iou": torch.tensor([0.5, NAN])})
    assert (found.rule, found.severity) == ("non-finite", "info")


def test_all_zero_is_about_all_the_weights_and_nothing_else():
    state = {"fc.weight": torch.zeros(4, 4)}
    assert only_finding({"model": state, "loss": torch.tensor(0.3)}).rule == "all-zero"
    assert doctor.inspect(save(state | {"b": torch.ones(2)}), only="fc.*").ok


def test_a_storage_that_is_saved_itself_is_not_oversized():
    big = torch.randn(5000)
    assert not doctor.inspect(save({"w": big[:6], "all": big.storage()})).findings


def test_a_module_named_like_a_metric_does_not_excuse_its_parameters():
    state = {"score_head.gamma": torch.tensor([math.inf, 1]), "loss_fn.t": torch.tensor(math.inf)}
    records = {name: torch.tensor(math.inf) for name in ("stopper.best", "val_loss.value")}
    assert only_finding(state | records).keys == tuple(state)


def test_channels_last_passes_and_is_still_repaired():
    model = torch.nn.Conv2d(3, 4, 2).to(memory_format=torch.channels_last)
    state = model.state_dict()
    assert doctor.check(save(state)).ok
    assert doctor.fix("in.pt", "out.pt").ok
    weight = torch.load("out.pt")["weight"]
    assert (weight.is_contiguous(), torch.equal(weight, model.weight)) == (True, True)
    report = doctor.check(save(state | {"head": torch.ones(2, 3).t()}))
    assert [f.keys for f in report.findings if f.severity == "warning"] == [("head",)]
