"""A file that has only a part of the model, or has it twice."""

import inspect
from pathlib import Path

import pytest
import torch
from torch import nn

import checkpoint_doctor as doctor
from tests.support.files import save
from tests.support.judge import finding


def stack(count):
    return nn.Sequential(*(nn.Linear(4, 4) for _ in range(count)))


class Detector(nn.Module):
    def __init__(self, refinements=1):
        super().__init__()
        self.body = stack(3)
        self.neck = nn.Sequential(*(nn.Conv1d(4, 4, 3) for _ in range(6)))
        self.refine = nn.ModuleList(nn.Conv1d(4, 4, 5) for _ in range(refinements))


def test_a_backbone_is_not_taken_for_a_model_with_fewer_stages():
    source = "".join(map(inspect.getsource, (stack, Detector)))
    Path("net.py").write_text(f"from torch import nn\n{source}")
    report = doctor.inspect(
        save(nn.ModuleDict({"body": stack(3)}).state_dict()), model="net.py:Detector"
    )
    assert {key.split(".")[0] for key in finding(report, "missing-key").keys} == {"neck", "refine"}
    assert report.files[0].next is None


def test_a_second_copy_that_is_not_repaired_is_named(spec):
    teacher = nn.ModuleDict({"old": stack(2), "new": stack(1)}).state_dict()
    student = {f"s{n}.weight": tensor.clone() for n, tensor in enumerate(teacher.values())}
    model = nn.ModuleDict({"old": stack(2), "new": stack(1)})
    report = doctor.inspect(save({"student": student, "teacher": teacher}), model=spec(model))
    assert finding(report, "nested-weights").facts.twins == ("student",)


def test_layers_that_are_alike_by_chance_are_not_taken_for_renamed(spec):
    def net(name, size):
        own = nn.Sequential(*(nn.Conv1d(size + n, size, 3) for n in range(4)))
        return nn.ModuleDict({name: own, f"{name}_out": nn.Linear(4, 4)})

    report = doctor.inspect(save(net("flow", 10).state_dict()), model=spec(net("ups", 20)))
    assert {found.rule for found in report.findings} == {"missing-key", "unexpected-key"}
    assert not finding(report, "missing-key").facts.shares_any_tensor


def test_a_model_that_was_built_by_a_guess_blames_no_file():
    Path("net.py").write_text(
        "from torch import nn\n"
        "class Trainer(nn.Module):\n"
        "    def __init__(self, net):\n"
        "        super().__init__()\n"
        "        self.net = net\n"
    )
    report = doctor.inspect(save(Detector().state_dict()), model="net.py:Trainer")
    assert [(f.facts.arguments_are_guessed, f.repair) for f in report.findings] == [(True, None)]


def test_a_config_file_fills_the_one_argument():
    Path("net.py").write_text(
        "from torch import nn\ndef build(cfg):\n    return nn.Linear(cfg.a, cfg.b)\n"
    )
    Path("config.yaml").write_text("a: 3\nb: 5\nlr: 0.1\n")
    path = save(nn.Linear(3, 5).state_dict())
    assert doctor.check(path, model="net.py:build", model_args="@config.yaml").ok


def test_a_normaliser_of_its_own_is_not_taken_for_torchs(spec):
    state = {f"scaler.{leaf}": torch.ones(1) for leaf in ("running_mean", "running_var", "count")}
    report = doctor.inspect(save(stack(2).state_dict() | state), model=spec(stack(2)))
    assert [found.facts.kind() for found in report.findings] == ["unmatched-keys"]


def convolutions(*, norms=False, wrapped=()):
    layers = []
    for number in range(4):
        layer = nn.Conv1d(4, 4, 3)
        layers += [nn.ModuleDict({"net": layer}) if number in wrapped else layer]
        layers += [nn.BatchNorm1d(4)] * norms
    return nn.Sequential(*layers)


@pytest.mark.parametrize(
    ("saved", "model", "facts"),
    [
        (convolutions(norms=True), convolutions(), ("one-sided-norms", "file")),
        (convolutions(), convolutions(norms=True), ("one-sided-norms", "model")),
        (convolutions(wrapped=(0, 2)), convolutions(wrapped=range(4)), ("further-module", "model")),
    ],
)
def test_layers_that_change_the_outputs_are_not_renamed_away(spec, saved, model, facts):
    report = doctor.inspect(save(saved.state_dict()), model=spec(model))
    (found,) = report.findings
    assert (found.facts.kind(), found.facts.only_in, found.repair) == (*facts, None)


def test_one_layer_is_not_proved_to_be_the_first_of_several(spec):
    report = doctor.inspect(save(nn.Linear(4, 4).state_dict()), model=spec(stack(2)))
    assert "safe" not in [found.repair for found in report.findings]


def test_an_adapted_model_with_other_names_is_not_told_to_merge(spec):
    def adapted(name):
        layers = {
            "base_layer": nn.Linear(4, 4),
            "lora_A": nn.Linear(4, 2),
            "lora_B": nn.Linear(2, 4),
        }
        return nn.ModuleDict({name: nn.ModuleDict(layers)})

    report = doctor.inspect(save(adapted("old").state_dict()), model=spec(adapted("new")))
    assert [found.rule for found in report.findings] == ["renamed-keys"]


def test_a_tied_key_under_an_old_name_is_renamed(spec):
    def tied(name):
        model = nn.ModuleDict({name: nn.Embedding(5, 4), "out": nn.Linear(4, 5, bias=False)})
        model["out"].weight = model[name].weight
        return model

    model = tied("embed")
    assert doctor.fix(save(tied("words").state_dict()), "out.pt", model=spec(model), unsafe=True).ok
    model.load_state_dict(torch.load("out.pt"))
    assert [r.rule for r in doctor.inspect("in.pt", model=spec(model)).findings] == ["renamed-keys"]


def test_another_body_under_the_same_head_has_little_in_common(spec):
    def net(name, first):
        blocks = (nn.ModuleDict({name: nn.Conv1d(n, n, 1)}) for n in range(first, first + 7))
        return nn.ModuleDict({"body": nn.Sequential(*blocks), "head": nn.Linear(4, 2)})

    report = doctor.inspect(save(net("depthwise", 20).state_dict()), model=spec(net("conv", 2)))
    assert [found.facts.file_layers[:2] for found in report.findings] == [(8, 7), (8, 7)]


def test_a_buffer_that_is_filled_later_is_resized_as_the_help_says(spec):
    def net(table):
        model = nn.Linear(2, 2)
        model.register_buffer("table", table)
        return model

    state, model, key = net(torch.rand(3, 5)).state_dict(), net(torch.empty(0)), "table"
    (found,) = doctor.inspect(save(state), model=spec(model)).findings
    assert found.repair is None
    eval(found.hint.split("`")[1], {"model": model, "state": state, "key": key})
    model.load_state_dict(state)


def test_norms_with_weights_on_one_side_are_no_change_of_depth(spec):
    def net(affine):
        return nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4, elementwise_affine=affine))

    report = doctor.inspect(save(net(True).state_dict()), model=spec(net(False)))
    assert finding(report, "unexpected-key").facts.depth is None
