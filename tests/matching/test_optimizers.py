import pytest
import torch
from torch import nn

import checkpoint_doctor as doctor
from tests.support.files import read, save
from tests.support.judge import finding, problems
from tests.support.models import Classifier, assert_same_outputs


def classifier(channels_last=False):
    layout = torch.channels_last if channels_last else torch.contiguous_format
    return Classifier().to(memory_format=layout)


def step(model, optimizer):
    optimizer.zero_grad()
    model().square().sum().backward()
    optimizer.step()


def train(model, parameters=None):
    optimizer = torch.optim.AdamW(parameters or model.parameters(), lr=0.1, fused=True)
    step(model, optimizer)
    save({"model": model.state_dict(), "optimizer": optimizer.state_dict()})
    return optimizer


def resumed(model, path):
    optimizer, saved = torch.optim.AdamW(model.parameters(), fused=True), torch.load(path)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    step(model, optimizer)
    return model


@pytest.mark.parametrize("was_channels_last", [False, True])
def test_state_is_laid_out_like_the_models_parameters(spec, was_channels_last):
    original = classifier(was_channels_last)
    step(original, train(original))
    fresh = classifier(not was_channels_last)
    assert "optimizer-layout" in problems(doctor.inspect("in.pt", model=spec(fresh)))
    assert doctor.fix("in.pt", "out.pt", model=spec(fresh)).ok

    wrong = resumed(classifier(not was_channels_last), "in.pt")
    assert not torch.allclose(wrong.conv.weight, original.conv.weight, atol=1e-3)
    right = resumed(fresh, "out.pt")
    torch.testing.assert_close(right.conv.weight, original.conv.weight, atol=1e-3, rtol=0)


@pytest.mark.parametrize("with_model", [False, True])
def test_a_channels_last_run_is_left_as_it_is(spec, with_model):
    original = classifier(channels_last=True)
    step(original, train(original))
    report = doctor.fix("in.pt", "out.pt", model=spec(original) if with_model else None)
    assert finding(report, "non-contiguous").severity == "info"
    assert read("out.pt") == read("in.pt")
    assert_same_outputs(original, resumed(classifier(channels_last=True), "out.pt"))


def test_channels_last_weights_alone_become_contiguous():
    assert doctor.fix(save(classifier(channels_last=True).state_dict()), "out.pt").ok
    assert torch.load("out.pt")["conv.weight"].is_contiguous()


def test_another_parameter_count_is_named(spec):
    model = Classifier()
    train(model, [*model.parameters(), nn.Parameter(torch.ones(3))])
    with pytest.raises(ValueError, match="doesn't match the size"):
        resumed(Classifier(), "in.pt")
    found = finding(doctor.inspect("in.pt", model=spec(model)), "optimizer-mismatch")
    assert found.severity == "warning"
    assert (found.facts.group_sizes, found.facts.expected_sizes) == ((7,), (6,))


def test_another_order_is_named(spec):
    model = Classifier()
    train(model, list(model.parameters())[::-1])
    found = finding(doctor.inspect("in.pt", model=spec(model)), "optimizer-mismatch")
    assert found.severity == "warning"
    assert found.facts.difference == "order"


def test_parameter_groups_are_named_without_an_alarm(spec):
    model = Classifier()
    parameters = list(model.parameters())
    train(model, [{"params": parameters[::2]}, {"params": parameters[1::2]}])
    report = doctor.inspect("in.pt", model=spec(model))
    assert report.ok
    assert finding(report, "optimizer-mismatch").facts.group_sizes == (3, 3)


def test_another_order_is_named_although_the_shapes_agree(spec):
    saved, model = (nn.ModuleDict({n: nn.Linear(2, 2) for n in order}) for order in ("ab", "ba"))
    optimizer = torch.optim.Adam(saved.parameters())
    saved.a(saved.b(torch.ones(2))).sum().backward()
    optimizer.step()
    save({"model": saved.state_dict(), "optimizer": optimizer.state_dict()})
    assert problems(doctor.inspect("in.pt", model=spec(model))) == ["optimizer-mismatch"]


def test_an_optimizer_over_two_models_in_the_file_raises_no_alarm(spec):
    model, other = Classifier(), nn.Linear(7, 1)
    optimizer = torch.optim.Adam([*model.parameters(), *other.parameters()])
    other(model()).sum().backward()
    optimizer.step()
    save({"a": model.state_dict(), "b": other.state_dict(), "optimizer": optimizer.state_dict()})
    assert doctor.inspect("in.pt", model=spec(model)).ok


def test_only_does_not_hide_the_state_that_explains_a_layout():
    model = classifier(channels_last=True)
    train(model, model.parameters())
    assert doctor.inspect("in.pt", only="*.weight").ok
