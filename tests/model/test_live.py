"""heal, load and copy_state."""

import copy
import pickle
from collections import namedtuple

import pytest
import torch
from torch import nn

import checkpoint_doctor as doctor
from tests.support.files import flip_bit, offset_of, save
from tests.support.judge import assert_same, assert_same_tensors, load_fails, tied
from tests.support.models import Classifier, Stateful, Tagger, assert_same_outputs


def awkward():
    model = Tagger(tie=True)
    model.embed.weight = model.out.weight = nn.Parameter(torch.randn(6, 11).t())
    model.register_buffer("loc", torch.randn(()).expand(2, 3))
    model.register_buffer("cache", torch.randn(()).expand(4), persistent=False)
    return model


def test_heal_keeps_values_ties_and_parameters():
    model = awkward()
    before, parameter = copy.deepcopy(model.state_dict()), model.embed.weight
    assert load_fails(awkward(), before)
    assert doctor.heal(model) is model
    assert model.embed.weight is model.out.weight is parameter
    assert all(t.is_contiguous() for t in (*model.parameters(), *model.buffers()))
    assert_same(before, model.state_dict())
    assert not load_fails(model, awkward().state_dict())


def test_heal_copies_containers_and_leaves_them_as_they_were():
    state, images = awkward().state_dict(), torch.randn(2, 3, 4).permute(2, 0, 1)
    batch = (state, [images, "label"], namedtuple("Pair", "x y")(images, 1))
    healed = doctor.heal(batch)
    assert_same(batch, healed)
    assert healed[1][0].is_contiguous()
    assert tied(healed[0]["embed.weight"], healed[0]["out.weight"])
    assert healed[0]["loc"].is_contiguous()
    assert not state["loc"].is_contiguous()


@pytest.mark.parametrize("path", ["in.pt", "in.safetensors"])
def test_load_repairs_in_memory_and_heals_the_model(path):
    original, model = awkward(), awkward()
    state = nn.DataParallel(original).state_dict()
    save({"model": state, "epoch": 3} if path == "in.pt" else _untied(state), path)
    report = doctor.load(model, path)
    assert "renamed-keys" in [repair.rule for repair in report.files[0].repairs]
    assert_same_tensors(original.state_dict(), model.state_dict())
    assert_same_outputs(original, model)


def _untied(state):
    return {key: tensor.contiguous().clone() for key, tensor in state.items()}


def test_a_load_that_would_fail_leaves_the_model_untouched():
    model = Classifier()
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(doctor.LoadError, match=r"fc\.weight and fc\.bias") as caught:
        doctor.load(model, save(Classifier(classes=2).state_dict()))
    assert_same(before, model.state_dict())
    assert pickle.loads(pickle.dumps(caught.value)).report.findings[0].rule == "shape-mismatch"


def test_a_load_that_fails_midway_is_undone():
    def refuse_real_values(_module, state, prefix, *_):
        if state[f"{prefix}weight"].any():
            raise ValueError("not today")

    model = awkward()
    model.out.register_load_state_dict_pre_hook(refuse_real_values)
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(doctor.LoadError, match="not today"):
        doctor.load(model, save(awkward().state_dict()))
    assert_same(before, model.state_dict())
    assert model.loc.stride() == (0, 0)


def test_load_refuses_damage_and_nan_unless_the_rule_is_ignored():
    state = Classifier().state_dict()
    flip_bit(save(state), offset_of("in.pt", state["fc.weight"]))
    with pytest.raises(doctor.LoadError, match="checksum-mismatch"):
        doctor.load(Classifier(), "in.pt", ignore="checksum-mismatch")

    state["fc.bias"][0], model = float("nan"), Classifier()
    with pytest.raises(doctor.LoadError, match="non-finite"):
        doctor.load(model, save(state))
    doctor.load(model, "in.pt", ignore="non-finite")
    assert model.fc.bias[0].isnan()


def test_load_brings_extra_state_and_sparse_tensors():
    original, model = Stateful(), Stateful()
    doctor.load(model, save(original.state_dict()))
    assert_same(original.notes, model.notes)
    assert torch.equal(model.links.to_dense(), original.links.to_dense())


@pytest.mark.parametrize("version", ["2.1.2", "2.5.1+cu121"])
def test_no_file_reaches_the_loader_of_a_torch_before_2_6(monkeypatch, version):
    original = nn.Linear(2, 2)
    plain, stateful = save(original.state_dict(), "a.pt"), save(Stateful().state_dict(), "b.pt")
    monkeypatch.setattr(torch, "__version__", version)
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("torch.load was called"))
    doctor.load(model := nn.Linear(2, 2), plain)
    assert_same_tensors(original.state_dict(), model.state_dict())
    with pytest.raises(doctor.DoctorError, match=r"needs torch 2\.6"):
        doctor.load(Stateful(), stateful)


def test_copy_state_makes_an_independent_clone():
    source, target = awkward(), awkward()
    parameter = target.embed.weight
    doctor.copy_state(source, target)
    assert_same_tensors(dict(source.named_buffers()), dict(target.named_buffers()))
    assert_same_outputs(source, target)
    assert target.embed.weight is target.out.weight is parameter

    before = copy.deepcopy(source.state_dict())
    for tensor in (*target.parameters(), *target.buffers()):
        tensor.data.add_(1)
    assert_same(before, source.state_dict())


def test_copy_state_fills_a_model_on_another_device():
    source = Classifier()
    with torch.device("meta"):
        target = Classifier()
    doctor.copy_state(source, target)
    assert_same_outputs(source, target)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_models_stay_on_cuda():
    source, target = awkward(), awkward().cuda()
    doctor.copy_state(source, doctor.heal(target))
    doctor.load(target, save(source.state_dict()))
    assert all(t.is_cuda for t in (*target.parameters(), *target.buffers()))
    assert_same_tensors(source.state_dict(), target.cpu().state_dict())


def test_copy_state_refuses_another_model_before_it_copies():
    target = Classifier()
    before = copy.deepcopy(target.state_dict())
    with pytest.raises(doctor.DoctorError, match=r"fc\.weight and fc\.bias differ in shape"):
        doctor.copy_state(Classifier(classes=2), target)
    assert_same(before, target.state_dict())


def test_copy_state_reaches_packed_weights_and_extra_state():
    def build():
        return torch.ao.quantization.quantize_dynamic(nn.Sequential(Stateful(), nn.Linear(2, 2)))

    source, target, batch = build(), build(), torch.randn(3, 2)
    doctor.copy_state(source, target)
    assert torch.equal(source(batch), target(batch))
    assert_same(source[0].notes, target[0].notes)
    assert not tied(source[0].notes["seen"], target[0].notes["seen"])


def test_heal_keeps_a_transposed_tie_and_works_under_inference_mode():
    model = awkward()
    model.blocks[0].down.weight = nn.Parameter(model.blocks[0].up.weight.data.t())
    with torch.inference_mode():
        doctor.heal(model)
    assert model.blocks[0].down.weight.data_ptr() == model.blocks[0].up.weight.data_ptr()
    model().sum().backward()
    assert model.embed.weight.grad.any()


def test_a_scripted_model_is_loaded():
    original, model = nn.Linear(2, 3), torch.jit.script(nn.Linear(2, 3))
    doctor.load(model, save(nn.DataParallel(original).state_dict()))
    assert_same_tensors(original.state_dict(), model.state_dict())


@pytest.mark.parametrize("saved_compiled", [False, True])
def test_a_compiled_model_is_loaded(saved_compiled):
    original, fresh = Tagger(), Tagger()
    saved = torch.compile(original, backend="eager") if saved_compiled else original
    doctor.load(torch.compile(fresh, backend="eager"), save(saved.state_dict()))
    assert_same_outputs(original, fresh)
