"""Causes that lie in shapes, dtypes and the way that weights were saved."""

import pytest
import torch
from torch import nn

import checkpoint_doctor as doctor
from tests.support.files import save
from tests.support.judge import assert_same_tensors, finding, load_fails, problems
from tests.support.models import Classifier, Tagger, assert_repairs


def holding(tensor):
    model = nn.Module()
    model.register_buffer("x", tensor)
    return model


@pytest.mark.parametrize(
    ("saved", "wanted"), [((), (1,)), ((1,), ()), ((1, 1), (1,)), ((4, 3, 1, 1), (4, 3))]
)
def test_dimensions_of_size_1_are_reshaped(spec, saved, wanted):
    state, model = {"x": torch.randn(saved)}, holding(torch.zeros(wanted))
    report = doctor.inspect(save(state), model=spec(model))
    assert finding(report, "shape-mismatch").repair == "safe"
    assert report.ok != load_fails(model, state)
    assert doctor.fix("in.pt", "out.pt", model=spec(model)).ok
    assert_same_tensors({"x": state["x"].view(wanted)}, torch.load("out.pt"))


def first_change(found):
    if found.rule == "shape-mismatch":
        return next(iter(found.facts.sizes), None)
    return found.facts.depth


def test_transposed_weights_include_the_square_ones_of_their_kind(spec):
    original = Tagger()
    state = original.state_dict()
    flipped = [key for key in state if key.startswith("blocks") and state[key].dim() == 2]
    state.update({key: state[key].t().contiguous() for key in flipped})
    (found,) = doctor.inspect(save(state), model=spec(Tagger())).findings
    assert (sorted(found.keys), found.repair) == (sorted(flipped), "unsafe")
    assert "blocks.0.mix.weight" in found.facts.square_keys
    assert not doctor.fix("in.pt", "out.pt", model=spec(Tagger())).ok
    assert_repairs(spec, original, Tagger(), unsafe=True)


@pytest.mark.parametrize(
    ("kind", "stale", "change"),
    [
        (Classifier, {"kernel": 5}, (5, 3, True)),
        (Classifier, {"classes": 100}, (100, 7, False)),
        (Tagger, {"width": 8}, (8, 6, False)),
        (Tagger, {"depth": 1}, ("blocks", 1, 2)),
        (Tagger, {"depth": 5}, ("blocks", 5, 2)),
    ],
)
def test_other_sizes_are_one_finding_that_shows_them(spec, kind, stale, change):
    state, model = kind(**stale).state_dict(), kind()
    (found,) = doctor.inspect(save(state), model=spec(model)).findings
    assert first_change(found) == change

    (repair,) = doctor.fix("in.pt", "out.pt", model=spec(model), unsafe=True).files[0].repairs
    fresh = model.state_dict()
    kept = {k: v for k, v in state.items() if k in fresh and v.shape == fresh[k].shape}
    assert_same_tensors(fresh | kept, torch.load("out.pt"))
    assert (set(repair.keys), repair.safety) == ((fresh | state).keys() - kept.keys(), "unsafe")


def _lora(state):
    state["fc.base_layer.weight"] = state.pop("fc.weight")
    state["fc.base_layer.bias"] = state.pop("fc.bias")
    return {f"base_model.model.{key}": value for key, value in (state | _adapter({})).items()}


def _adapter(_):
    return {"fc.lora_A.weight": torch.randn(2, 4), "fc.lora_B.weight": torch.randn(7, 2)}


@pytest.mark.parametrize(
    ("spoil", "rule"),
    [
        (lambda s: s | {k: torch.empty(0) for k in s if "weight" in k}, "ungathered-shards"),
        (lambda s: s | {"conv.weight": s["conv.weight"].flatten()[:36]}, "ungathered-shards"),
        (lambda _: {"_fsdp_wrapped_module._flat_param": torch.randn(60)}, "ungathered-shards"),
        (_lora, "unmerged-adapter"),
        (_adapter, "unmerged-adapter"),
    ],
)
def test_what_no_edit_can_mend_is_named_and_never_fixed_by_dropping(spec, spoil, rule):
    state = spoil(dict(Classifier().state_dict()))
    assert load_fails(Classifier(), state)
    report = doctor.fix(save(state), "out.pt", model=spec(Classifier()), unsafe=True)
    assert problems(report) == [rule]
    assert_same_tensors(state, torch.load("out.pt"))


@pytest.mark.parametrize(
    ("saved", "dtype", "lossy"),
    [
        (torch.tensor([1.0, 70000.0]), torch.float16, True),
        (torch.tensor([1.0, 70000.0]), torch.bfloat16, False),
        (torch.tensor([1.0, 65504.0]), torch.float16, False),
        (torch.tensor([1e-9, 2e-9]), torch.float16, True),
        (torch.tensor([1.0, 2.87]), torch.int64, True),
        (torch.tensor([1.0, 2.0]), torch.int64, False),
        (torch.tensor([1, 300]), torch.uint8, True),
        (torch.tensor([-1, 3], dtype=torch.int8), torch.uint8, True),
        (torch.tensor([1, 2**24 + 1]), torch.float32, True),
        (torch.tensor([0, 1], dtype=torch.uint8), torch.bool, False),
        (torch.tensor([1 + 1j, 2]), torch.float32, True),
        (torch.tensor([0.1, 3.0]).half(), torch.float32, False),
    ],
)
def test_a_cast_is_lossy_only_if_these_values_suffer(spec, saved, dtype, lossy):
    model = holding(torch.zeros(2, dtype=dtype))
    (found,) = doctor.inspect(save({"x": saved}), model=spec(model)).findings
    assert (found.rule, found.severity) == (
        ("lossy-cast", "error") if lossy else ("dtype-mismatch", "info")
    )
    model.load_state_dict({"x": saved})
    tolerance = 0.01 if saved.is_floating_point() else 0
    survived = torch.allclose(model.x.cdouble(), saved.cdouble(), rtol=tolerance, atol=0)
    assert survived is not lossy


def test_something_else_in_a_tensors_place_fails_the_trial_load(spec):
    state = {"x": [1.0, 2.0], "y": torch.ones(1)}
    model = holding(torch.zeros(2))
    model.register_buffer("y", torch.zeros(1))
    assert load_fails(model, state)
    assert problems(doctor.inspect(save(state), model=spec(model))) == ["load-failure"]


def flattening(width):
    return nn.Sequential(nn.Conv2d(3, width, 1), nn.Flatten(), nn.Linear(18 * width, 2))


@pytest.mark.parametrize(
    ("saved", "model", "change"),
    [
        (nn.Conv2d(2, 3, (7, 1)), nn.Conv2d(2, 3, (1, 7)), (7, 1, True)),
        (nn.Conv2d(1, 4, 3), nn.Conv2d(3, 4, 3), (1, 3, False)),
        (nn.LayerNorm(4), nn.LayerNorm([4, 4]), None),
        (flattening(4), flattening(6), (4, 6, False)),
        (nn.LSTM(2, 3, 1), nn.LSTM(2, 3, 3), ("", 1, 3)),
    ],
)
def test_other_causes_are_one_finding_without_a_safe_repair(spec, saved, model, change):
    (found,) = doctor.inspect(save(saved.state_dict()), model=spec(model)).findings
    assert first_change(found) == change
    assert (found.side, found.repair) == ("pair", "unsafe")


def test_a_few_values_that_round_to_zero_are_no_lossy_cast(spec):
    saved = torch.cat([torch.ones(999), torch.tensor([1e-9])])
    assert doctor.inspect(save({"x": saved}), model=spec(holding(saved.half()))).ok


@pytest.mark.parametrize(("saved", "built"), [(1, 2), (3, 1)])
def test_another_hidden_layer_is_not_taken_for_a_head_that_grew(spec, saved, built):
    def perceptron(hidden):
        inner = [part for _ in range(hidden - 1) for part in (nn.Linear(8, 8), nn.ReLU())]
        return nn.Sequential(nn.Linear(5, 8), nn.ReLU(), *inner, nn.Linear(8, 2))

    report = doctor.inspect(save(perceptron(saved).state_dict()), model=spec(perceptron(built)))
    assert finding(report, "shape-mismatch").facts.difference == "sizes"
    unmatched = finding(report, "missing-key" if saved < built else "unexpected-key")
    assert unmatched.facts.depth == ("", saved + 1, built + 1)


def test_a_dynamically_quantized_model_is_one_finding_against_its_float_model(spec):
    quantized = torch.ao.quantization.quantize_dynamic(Classifier(), {nn.Linear})
    assert load_fails(Classifier(), quantized.state_dict())
    report = doctor.inspect(save(quantized.state_dict()), model=spec(Classifier()))
    assert problems(report) == ["ignored-scales"]
    with pytest.raises(doctor.DoctorError, match="whole quantized model"):
        doctor.fix(save(quantized), "out.pt", extract=True)


def test_parallel_heads_are_no_stack_of_layers(spec):
    saved, model = (nn.ModuleList(nn.Linear(4, n) for n in ns) for ns in ((3, 5), (3, 7, 9)))
    found = finding(doctor.inspect(save(saved.state_dict()), model=spec(model)), "shape-mismatch")
    assert first_change(found) == (5, 7, False)


FORMS = {
    "dense": lambda: torch.ones(2, 2),
    "sparse": lambda: torch.ones(2, 2).to_sparse(),
    "quantized": lambda: torch.quantize_per_tensor(torch.ones(2, 2), 0.1, 0, torch.qint8),
}


@pytest.mark.parametrize("wanted", FORMS)
@pytest.mark.parametrize("saved", FORMS)
def test_the_verdict_on_another_form_is_torchs(spec, saved, wanted):
    state = {"x": FORMS[saved]()}
    report = doctor.inspect(save(state), model=spec(holding(FORMS[wanted]())), fail_on="error")
    assert report.ok != load_fails(holding(FORMS[wanted]()), state)


@pytest.mark.parametrize("value", [None, 3, FORMS["sparse"]()])
def test_a_manifest_too_refuses_what_cannot_be_copied(cli, spec, value):
    cli("manifest", "--model", spec(holding(torch.ones(2, 2))), "--out", "net.json")
    assert load_fails(holding(torch.ones(2, 2)), {"x": value})
    assert problems(doctor.inspect(save({"x": value}), model="net.json")) == ["load-failure"]


def test_a_layer_of_one_output_is_not_safely_one_of_one_input(spec):
    save(nn.Linear(4, 1, bias=False).state_dict())
    (found,) = doctor.inspect("in.pt", model=spec(nn.Linear(1, 4, bias=False))).findings
    assert found.repair != "safe"
