"""What tools and older layers leave in a state dict."""

import pytest
import torch
from torch import nn
from torch.ao import quantization

import checkpoint_doctor as doctor
from checkpoint_doctor.matching.conventions.leftovers import BOOKKEEPING
from checkpoint_doctor.matching.conventions.lora import ADAPTER_KEYS
from checkpoint_doctor.matching.conventions.ungathered import FLAT_PARAMETERS
from tests.support.files import save
from tests.support.judge import load_fails, problems
from tests.support.models import Classifier, assert_repairs


def only_finding(spec, state, model):
    assert load_fails(model, state)
    (found,) = doctor.inspect(save(state), model=spec(model)).findings
    return found


@pytest.mark.parametrize("row", list(BOOKKEEPING), ids=lambda row: row.example)
def test_a_tool_is_named_and_its_buffers_dropped_safely(spec, row):
    original = Classifier()
    state = original.state_dict() | {row.example: torch.ones(1)}
    assert only_finding(spec, state, Classifier()).facts.tool == row.source
    save({f"module.{key}": value for key, value in state.items()})
    assert_repairs(spec, original, Classifier())


def test_torchs_own_observers_are_dropped_safely(spec):
    original = Classifier().eval()
    original.qconfig = quantization.get_default_qconfig()
    quantization.prepare(original, inplace=True)()
    save(original.state_dict())
    assert_repairs(spec, original, Classifier())


def test_fake_quantizers_change_the_outputs_and_so_need_consent(spec):
    original = nn.Sequential(nn.Linear(2, 2))
    original.qconfig = quantization.get_default_qat_qconfig()
    quantization.prepare_qat(original, inplace=True)(torch.randn(3, 2))
    found = only_finding(spec, original.state_dict(), nn.Sequential(nn.Linear(2, 2)))
    assert found.facts.buffers == "fake_quantizers"
    assert found.repair == "unsafe"


@pytest.mark.parametrize("affine", [False, True])
def test_untracked_statistics_are_never_safe_to_drop(spec, affine):
    def build(track):
        norm = nn.InstanceNorm1d(2, affine=affine, track_running_stats=track)
        return nn.Sequential(nn.Conv1d(2, 2, 1), norm)

    state = build(True).state_dict()
    found = only_finding(spec, state, build(False))
    assert (found.facts.buffers, found.repair) == ("statistics", "unsafe")

    old = {key: value for key, value in state.items() if "num_batches" not in key}
    assert only_finding(spec, old, build(False)).repair == "unsafe"
    assert doctor.fix("in.pt", "out.pt", model=spec(build(False)), unsafe=True).ok
    assert not load_fails(build(False), torch.load("out.pt"))


def test_the_counter_of_a_frozen_batch_norm_is_dropped_safely(spec):
    original, model = Classifier(), Classifier()
    model.bn.num_batches_tracked = None
    save(original.state_dict())
    assert_repairs(spec, original, model)


@pytest.mark.parametrize(
    ("row", "rule"),
    [(row, "unmerged-adapter") for row in ADAPTER_KEYS]
    + [(row, "ungathered-shards") for row in FLAT_PARAMETERS],
)
def test_adapters_and_flat_parameters_are_never_dropped(spec, row, rule):
    save(Classifier().state_dict() | {f"fc.{row.example}": torch.randn(8)})
    assert problems(doctor.fix("in.pt", "out.pt", model=spec(Classifier()), unsafe=True)) == [rule]
